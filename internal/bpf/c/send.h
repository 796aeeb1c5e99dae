// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Writes a sample to the ring, with its stacks copied straight from user memory.
#pragma once
#include "stack.h"

// The last quarter of the ring is kept for samples whose stacks are no larger than the first of these. Others are cut
// to the second, so that one tenant's deep stacks leave room for the samples of the rest.
enum { MODEST_STACKS = 16 << 10, CUT_STACKS = 2 << 10 };

// One read across a page that was never touched fails whole, so each page is read alone.
INLINE void copy_stacks(struct draft *draft, void *record, u64 class, u64 largest_read)
{
	struct segment *segments = draft->sample.header.segments;
	draft->address = segments[0].start;
	draft->end = segments[0].start + segments[0].size;
	draft->segment = 0;
#pragma nounroll
	for (u64 i = 0; i < class / PAGE + 3 * MAX_SEGMENTS; i++) {
		FORGET();
		if (draft->address >= draft->end) {
			u64 next = ++draft->segment;
			OPAQUE(next);
			if (next >= MAX_SEGMENTS)
				break;
			draft->address = segments[next].start;
			draft->end = segments[next].start + segments[next].size;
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

INLINE bool send_within(struct draft *draft, u64 class)
{
	// The verifier sees only the bounds of an offset and of a size, not of their sum, so it needs this much to spare.
	u64 largest_read = MIN(class, PAGE);
	void *record = bpf_ringbuf_reserve(&records, class + largest_read, 0);
	if (!record)
		return false;
	u64 size = draft->offset;
	OPAQUE(size);
	if (size <= MIN(class, sizeof(struct sample)))
		bpf_probe_read_kernel(record, size, &draft->sample);
	copy_stacks(draft, record, class, largest_read);
	bpf_ringbuf_submit(record, wakeup_flags(draft->urgent));
	return true;
}

// Reserving takes a size that the verifier knows, so there are a few to choose from, in KiB. With a function for each, no path has to be told from another.
#define EACH_SIZE(apply) apply(1) apply(2) apply(4) apply(8) apply(16) apply(32) apply(64) apply(128) apply(272)
_Static_assert(sizeof(struct sample) + MAX_STACK + MAX_SEGMENTS * RED_ZONE <= 272 << 10, "the largest sample does not fit");

#define DEFINE_SEND(kib) \
	GLOBAL int send_within_##kib(enum draft_slot slot) \
	{ \
		struct draft *draft = draft_in(slot); \
		return draft && send_within(draft, kib << 10); \
	}
EACH_SIZE(DEFINE_SEND)

INLINE u64 stack_bytes(struct sample_header *header)
{
	u64 total = 0;
	for (int i = 0; i < MAX_SEGMENTS; i++)
		total += header->segments[i].size;
	return total;
}

// The stacks share one limit, and the later ones give way.
INLINE void limit_stacks(struct sample_header *header)
{
	u64 total = stack_bytes(header), left = MAX_STACK + MAX_SEGMENTS * RED_ZONE;
	if (total > MODEST_STACKS + MAX_SEGMENTS * RED_ZONE && bpf_ringbuf_query(&records, RING_AVAILABLE) + 2 * total > bpf_ringbuf_query(&records, RING_SIZE) / 4 * 3)
		left = CUT_STACKS;
	OPAQUE(left);
	for (int i = 0; i < MAX_SEGMENTS; i++) {
		struct segment *segment = &header->segments[i];
		if (segment->size > left) {
			segment->size = left;
			segment->end = STACK_END_CUT;
		}
		FORGET();
		left -= segment->size;
	}
}

GLOBAL int send(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct sample_header *header = &draft->sample.header;
	u64 words = (u64)header->cgroup_count + header->kernel_frame_count + header->user_frame_count + header->runtime_words;
	u64 size = offsetof(struct sample, words) + words * sizeof(u64);
	OPAQUE(size);
	if (size > sizeof(struct sample))
		return false;
	if (safe_mode || header->segments[0].size == 0)
		return bpf_ringbuf_output(&records, &draft->sample, size, wakeup_flags(draft->urgent)) == 0;

	draft->offset = size;
	limit_stacks(header);
	FORGET();
	u64 total = draft->offset + stack_bytes(header);
#define SEND_IF_WITHIN(kib) if (total <= kib << 10) return send_within_##kib(draft->slot);
	EACH_SIZE(SEND_IF_WITHIN)
	return false;
}
