// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// What the programs share with user space. bpf2go makes the Go types from these.
#pragma once
#include "membership.h"

#define MAX_SAMPLERS 16
// The kernel's own default limit, kernel.perf_event_max_stack.
#define MAX_FRAMES 127
#define MAX_PYTHON_FRAMES 256
#define MAX_LABELS 16
// How far below a Python frame its callers are read along with it.
#define FRAME_WINDOW 1024

enum record_kind : u32 { RECORD_SAMPLE, RECORD_CGROUP_CREATED, RECORD_CGROUP_REMOVED, RECORD_RESUMED, RECORD_POPULATION, RECORD_LEDGER_CLOSED };

// What is known about where a copied piece of stack ends.
enum stack_end : u32 { STACK_END_TOP, STACK_END_START_OF_PROCESS, STACK_END_GUESSED };

struct segment {
	u64 start;
	u32 size;
	enum stack_end end;
};

// Where a CPython process keeps things: two addresses, and offsets within its structures.
struct python {
	u64 interpreters, code_type;
	u16 interpreter_next, interpreter_threads;
	u8 thread_next, thread_id, thread_frame;
	// In two versions, a thread's frame is reached through a structure on its C stack.
	u8 has_cframe, cframe_frame;
	u8 frame_size, frame_previous, frame_code, frame_instruction, frame_detail;
	u8 object_type, code_size, code_name, code_file, code_lines, code_first_line;
	u8 string_length, string_state, ascii_data, compact_data;
};

struct python_frame {
	u64 address, code, fingerprint, instruction, detail;
};

// The lengths are those before cutting.
struct label {
	u32 key_length, value_length;
	u8 key[64], value[128];
};

// What user space has learnt about a process.
struct hints {
	// Where Go keeps the running goroutine, from the thread pointer. Zero means in its register.
	int goroutine_offset;
	u16 runs_go;
	// Set where a stack's top cannot be found, and the usual guess was too short.
	u16 deep_stacks;
	// Where a goroutine keeps its pprof labels, or zero if they are not wanted.
	u16 labels_offset, labels_in_map;
	struct python python;
};

struct sample_header {
	enum record_kind kind;
	u32 exec_count;
	u64 time;
	u64 start_time;
	// How much of the event the sample stands for. Off the CPU, how many sleeps, in 1/256.
	u64 weight;
	// Off the CPU, names the sleep in its resumption.
	u64 sleeper;
	u64 policy_key;
	u32 pid;
	u32 tid;
	u8 thread_name[16];
	u16 cgroup_count;
	u16 kernel_frame_count;
	u16 user_frame_count;
	// Set for a young process whose program, or set of libraries, has not been seen lately.
	u8 new_program;
	u8 sampler;
	// The size of the Python frames or Go labels, and how many are known to be missing.
	u16 extra_words, extras_left;
	// Off the CPU: the sleep's cutoff, and when its thread's ledger was opened, or zero if it has none.
	u64 cutoff, ledger;
	u64 python_cframe;
	u64 process_key;
	struct hints hints;
	// The stack in use, and the one that a signal or the Go runtime switched from.
	struct segment segments[2];
	u64 registers[REGISTER_COUNT];
};

#define MAX_WORDS (MAX_HIERARCHIES + 2 * MAX_FRAMES + MAX_PYTHON_FRAMES * sizeof(struct python_frame) / sizeof(u64))

struct sample {
	struct sample_header header;
	// Cgroup ids, kernel frames, and then a runtime's extras, or user frames if the kernel
	// walked them. Only the words in use are sent, and the segments' bytes follow those.
	u64 words[MAX_WORDS];
};

struct cgroup_event {
	enum record_kind kind;
	u64 id;
	u64 parent;
	u8 name[512];
};

// A cgroup has got its first task, or has lost its last.
struct population {
	enum record_kind kind;
	u32 populated;
	u64 id, time;
};

// The times of the first and the last sample that found the ring full, since the last that the reader has acknowledged.
struct overflow {
	u64 first, last, acknowledged;
};

// A sampled thread that is off the CPU. It woke at its start if it was preempted, and at zero if it has yet to.
struct sleep {
	u64 start, woke;
};

// The end of a sampled sleep.
struct resumption {
	enum record_kind kind;
	u64 sleeper;
	struct sleep sleep;
	u64 end;
};

struct off_cpu_time {
	u64 blocked, runnable;
};

// The time of one thread's sleeps that were not sampled.
struct ledger {
	u64 opened, policy_key;
	// The time before the sleeps' cutoffs, and after them.
	struct off_cpu_time usual, overrun;
	// The sleep that it is in, if the start is not zero.
	struct sleep sleep;
	// The length past which that sleep is too unusual for samples of others to stand for it.
	u64 cutoff;
};

// A ledger's last totals.
struct ledger_closing {
	enum record_kind kind;
	u64 sleeper, time;
	struct ledger ledger;
};

struct policy {
	// A bit for each sampler that takes the cgroup.
	u16 samplers;
	// The off-CPU sampler among them, if its frequency is not zero.
	u16 off_cpu_frequency, off_cpu_sampler;
	// Set if descendants with no policy of their own are not wanted either.
	u16 excludes_subtree;
};

// An event can interrupt a context switch, so each has a draft of its own.
enum draft_slot : u32 { DRAFT_OF_EVENT, DRAFT_OF_SWITCH, DRAFT_COUNT };

// How far the reading of a runtime's extras has come.
struct walk {
	u64 thread_pointer, interpreter, thread, frame;
	u64 entries, places;
	u64 text[8];
	// A field can start at any offset that fits in a byte.
	u8 object[256 + 8];
	u64 callee, window_start, window_size;
	u8 window[FRAME_WINDOW + 256 + 8];
};

// A sample in the making. The copy's progress is kept in a map too, to spare the verifier.
struct draft {
	u64 address, end, offset;
	u32 urgent, in_second;
	enum draft_slot slot;
	u64 goroutine;
	struct walk walk;
	struct policy policy;
	struct sample sample;
};

struct tally {
	u64 samples_lost, cgroup_events_lost, resumptions_lost, sleepers_refused, ledgers_refused, throttles;
	// What a lower rate would save: interrupts of events other than clocks, and the time spent taking samples.
	u64 overflows, nanoseconds;
};

// Clocks and off-CPU samplers take one in this many of their samples. User space raises it to keep to its budget.
volatile u32 stride = 1;

struct {
	MAP_NUMBER(type, MAP_RINGBUF);
	MAP_NUMBER(max_entries, 4096); // the loader sets the size
} records SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct tally);
} counters SEC(".maps");

// The addition is atomic because one program can interrupt another.
#define COUNT(field, amount) ({ \
	u32 zero_ = 0; \
	struct tally *tally_ = bpf_map_lookup_elem(&counters, &zero_); \
	if (tally_) \
		__sync_fetch_and_add(&tally_->field, amount); \
})

// A wake-up costs the reader far more than a record does, so it gets one only
// when it has something urgent to do, or when the ring is filling.
INLINE u64 wakeup_flags(bool urgent)
{
	if (urgent || bpf_ringbuf_query(&records, RING_AVAILABLE) > bpf_ringbuf_query(&records, RING_SIZE) / 4)
		return RING_FORCE_WAKEUP;
	return RING_NO_WAKEUP;
}
