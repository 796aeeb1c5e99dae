// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Chooses the pieces of user memory that a sample copies. Looking up a stack's
// VMA would cost more than all the rest of a sample, so the top is taken from
// what the kernel or a runtime has noted.
#pragma once
#include "draft.h"

#define GUESSED_STACK (16 << 10)

INLINE void set_segment(struct segment *segment, u64 sp, u64 size, enum stack_end end)
{
	segment->start = sp - RED_ZONE;
	segment->size = MIN(size, MAX_STACK) + RED_ZONE;
	segment->end = size > MAX_STACK ? STACK_END_GUESSED : end;
}

// The thread's working stack is the one in use, or the one that a signal on the alternate stack has interrupted.
INLINE u64 working_sp(struct draft *draft) { return draft->signalled_sp ?: draft->sample.header.registers[REGISTER_SP]; }

INLINE struct segment *working_segment(struct draft *draft)
{
	struct segment *segments = draft->sample.header.segments;
	return draft->signalled_sp ? &segments[1] : &segments[0];
}

// How much to copy of a stack whose extent is not known.
INLINE u64 guessed_size(struct draft *draft) { return draft->sample.header.hints.deep_stacks ? MAX_STACK : GUESSED_STACK; }

// The main stack ends where exec started it. glibc and musl put a thread's
// own data, which the thread pointer points at, right above its stack.
INLINE void set_native_segment(struct draft *draft, struct segment *segment, u64 sp)
{
	u64 size = draft->start_stack - sp;
	if (size <= MAX_STACK) {
		set_segment(segment, sp, size, STACK_END_START_OF_PROCESS);
		return;
	}
	size = draft->thread_pointer - sp;
	if (size <= MAX_STACK)
		set_segment(segment, sp, size, STACK_END_TOP);
	else
		set_segment(segment, sp, guessed_size(draft), STACK_END_GUESSED);
}
