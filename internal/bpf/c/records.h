// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// What the programs share with user space. bpf2go makes the Go types from these.
#pragma once
#include "membership.h"

#define MAX_SAMPLERS 16
// The kernel's own default limit, kernel.perf_event_max_stack.
#define MAX_FRAMES 127

enum record_kind : u32 { RECORD_SAMPLE, RECORD_CGROUP_CREATED, RECORD_CGROUP_REMOVED, RECORD_RESUMED };

// What is known about where a copied piece of stack ends.
enum stack_end : u32 { STACK_END_TOP, STACK_END_START_OF_PROCESS, STACK_END_GUESSED };

struct segment {
	u64 start;
	u32 size;
	enum stack_end end;
};

// What user space has learnt about a process.
struct hints {
	// Where Go keeps the running goroutine, from the thread pointer. Zero means in its register.
	int goroutine_offset;
	u16 runs_go;
	// Set where a stack's top cannot be found, and the usual guess was too short.
	u16 deep_stacks;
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
	u64 process_key;
	struct hints hints;
	// The stack in use, and the one that a signal or the Go runtime switched from.
	struct segment segments[2];
	u64 registers[REGISTER_COUNT];
};

struct sample {
	struct sample_header header;
	// Cgroup ids, kernel frames, and user frames if the kernel walked them. Only
	// the words in use are sent, and the segments' bytes follow those.
	u64 words[MAX_HIERARCHIES + 2 * MAX_FRAMES];
};

struct cgroup_event {
	enum record_kind kind;
	u64 id;
	u64 parent;
	u8 name[512];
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

struct policy {
	// A bit for each sampler that takes the cgroup.
	u16 samplers;
	// The off-CPU sampler among them, if its frequency is not zero.
	u16 off_cpu_frequency, off_cpu_sampler;
	// Set if descendants with no policy of their own are not wanted either.
	u16 excludes_subtree;
};

// A sample in the making. The copy's progress is kept in a map too, to spare the verifier.
struct draft {
	u64 address, end, offset;
	u32 urgent, in_second;
	struct policy policy;
	struct sample sample;
};

struct tally {
	u64 samples_lost, cgroup_events_lost, resumptions_lost, sleepers_refused, throttles;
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
