// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Writes a sample to the ring, with its stacks copied straight from user memory.
#pragma once
#include "stack.h"

#define LARGEST_RECORD (MAX_STACK + 4 * PAGE)

// Reserving takes a size that the verifier knows, so there are a few to choose from.
INLINE u64 size_class(u64 size)
{
#pragma nounroll
	for (u64 class = 1024; class < MAX_STACK; class *= 2) {
		OPAQUE(class);
		if (size <= class)
			return class;
	}
	return LARGEST_RECORD;
}

// One read across a page that was never touched fails whole, so each page is read alone.
INLINE void copy_stacks(struct draft *draft, void *record, u64 class, u64 largest_read)
{
	struct segment *segments = draft->sample.header.segments;
	draft->address = segments[0].start;
	draft->end = segments[0].start + segments[0].size;
	draft->in_second = false;
#pragma nounroll
	for (u64 i = 0; i < class / PAGE + 5; i++) {
		FORGET();
		if (draft->address >= draft->end) {
			if (draft->in_second)
				break;
			draft->in_second = true;
			draft->address = segments[1].start;
			draft->end = segments[1].start + segments[1].size;
			continue;
		}
		u64 address = draft->address, offset = draft->offset;
		u64 size = MIN(draft->end - address, PAGE - address % PAGE);
		draft->address = address + size;
		draft->offset = offset + size;
		OPAQUE(offset);
		OPAQUE(size);
		if (offset > class || size > largest_read)
			break;
		bpf_probe_read_user(record + offset, size, address); // a failure leaves zeros
	}
}

GLOBAL int send(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct sample_header *header = &draft->sample.header;
	u64 words = (u64)header->cgroup_count + header->kernel_frame_count + header->user_frame_count + header->extra_words;
	u64 size = offsetof(struct sample, words) + words * sizeof(u64);
	OPAQUE(size);
	if (size > sizeof(struct sample))
		return false;
	if (safe_mode || header->segments[0].size == 0)
		return bpf_ringbuf_output(&records, &draft->sample, size, wakeup_flags(draft->urgent)) == 0;

	// The two stacks share one limit.
	struct segment *second = &header->segments[1];
	if (header->segments[0].size + second->size > MAX_STACK + 2 * RED_ZONE) {
		second->size = MAX_STACK + 2 * RED_ZONE - header->segments[0].size;
		second->end = STACK_END_GUESSED;
	}
	draft->offset = size;
	FORGET();
	u64 class = size_class(draft->offset + header->segments[0].size + second->size);
	// The verifier sees only the bounds of an offset and of a size, not of their sum, so it needs this much to spare.
	u64 largest_read = MIN(class, PAGE);
	void *record = bpf_ringbuf_reserve(&records, class + largest_read, 0);
	if (!record)
		return false;
	size = draft->offset;
	OPAQUE(size);
	if (size <= class)
		bpf_probe_read_kernel(record, size, &draft->sample);
	copy_stacks(draft, record, class, largest_read);
	bpf_ringbuf_submit(record, wakeup_flags(draft->urgent));
	return true;
}
