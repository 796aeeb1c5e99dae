// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Calls the runtimes that user space has found in the sampled process. See runtime.h for their side.
#pragma once
#include "draft.h"

struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, MAX_PROCESS_HINTS);
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct hints);
} process_hints SEC(".maps");

// These serve a process from its first sample, whether it came by fork or by exec.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, MAX_PROGRAM_HINTS);
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct hints);
} program_hints SEC(".maps");

INLINE bool take_hints(struct draft *draft, void *map, u64 *key)
{
	struct hints *hints = bpf_map_lookup_elem(map, key);
	if (!hints)
		return false;
	draft->hints_key = *key;
	draft->sample.header.hints = *hints;
	return true;
}

// The program's key is the same in every container of one image. Another program can share it, since user space checks every record.
INLINE void find_hints(struct draft *draft, struct mm_struct *mm)
{
	struct sample_header *header = &draft->sample.header;
	struct file *executable = READ(mm, exe_file);
	struct inode *inode = READ(executable, f_inode);
	header->program_key = mix(mix(0, READ(inode, i_ino)), READ(mm, end_data) - header->start_code);
	header->local_program_key = mix(header->program_key, header->policy_key);
	if (!take_hints(draft, &process_hints, &header->process_key) && !take_hints(draft, &program_hints, &header->local_program_key))
		take_hints(draft, &program_hints, &header->program_key);
}

#define EACH_RUNTIME(apply) apply(0) apply(1) apply(2) apply(3) apply(4) apply(5) apply(6) apply(7) apply(8) apply(9) apply(10) apply(11)
_Static_assert(MAX_RUNTIMES == 12, "EACH_RUNTIME has to list them all");

// The loader puts a runtime's code in the place of each of these, or takes out the call.
#define PLACEHOLDER(n) \
	GLOBAL int runtime_##n(enum draft_slot slot) \
	{ \
		OPAQUE(slot); \
		return slot; \
	}
EACH_RUNTIME(PLACEHOLDER)

#define CALL(n) \
	if (draft->sample.header.hints.runtimes >> n & 1) { \
		draft->runtime = n; \
		runtime_##n(draft->slot); \
	} \
	FORGET();

INLINE void read_runtimes(struct draft *draft) { EACH_RUNTIME(CALL) }
