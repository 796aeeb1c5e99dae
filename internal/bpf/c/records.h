// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// What the programs share with user space. bpf2go makes the Go types from these.
#pragma once
#include "kernel.h"

#define MAX_HIERARCHIES 16
// The kernel's own default limit, kernel.perf_event_max_stack.
#define MAX_FRAMES 127

enum record_kind : u32 { RECORD_SAMPLE, RECORD_CGROUP_CREATED, RECORD_CGROUP_REMOVED };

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
	u64 period;
	u64 policy_key;
	u32 pid;
	u32 tid;
	u8 thread_name[16];
	u16 cgroup_count;
	u16 kernel_frame_count;
	u16 user_frame_count;
	// Set for a young process whose program, or set of libraries, has not been seen lately.
	u16 new_program;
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

enum policy : u32 { POLICY_SAMPLE, POLICY_SKIP, POLICY_SKIP_SUBTREE };

enum counter : u32 { COUNTER_SAMPLES_LOST, COUNTER_CGROUP_EVENTS_LOST, COUNTER_COUNT };

struct {
	MAP_NUMBER(type, MAP_RINGBUF);
	MAP_NUMBER(max_entries, 4096); // the loader sets the size
} records SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, COUNTER_COUNT);
	MAP_TYPE(key, enum counter);
	MAP_TYPE(value, u64);
} counters SEC(".maps");

INLINE void count(enum counter which)
{
	u64 *value = bpf_map_lookup_elem(&counters, &which);
	if (value)
		*value += 1;
}

// A wake-up costs the reader far more than a record does, so it gets one only
// when it has something urgent to do, or when the ring is filling.
INLINE u64 wakeup_flags(bool urgent)
{
	if (urgent || bpf_ringbuf_query(&records, RING_AVAILABLE) > bpf_ringbuf_query(&records, RING_SIZE) / 4)
		return RING_FORCE_WAKEUP;
	return RING_NO_WAKEUP;
}

INLINE u64 mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}
