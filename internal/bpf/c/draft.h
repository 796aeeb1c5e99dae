// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Where a sample is put together, and what the reader has heard of already.
#pragma once
#include "records.h"

#define SEEN_BUCKETS 2048
#define SEEN_WAYS 4

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, DRAFT_COUNT);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct draft);
} scratch SEC(".maps");

// What the reader has been woken for. It takes no lock and may forget: that only costs a wake-up.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, SEEN_BUCKETS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64[SEEN_WAYS]);
} seen SEC(".maps");

INLINE bool first_sight(u64 hash, u64 time)
{
	u32 bucket = hash % SEEN_BUCKETS;
	u64 *ways = bpf_map_lookup_elem(&seen, &bucket);
	if (!ways)
		return false;
	for (int i = 0; i < SEEN_WAYS; i++)
		if (ways[i] == hash)
			return false;
	ways[mix(hash, time) % SEEN_WAYS] = hash;
	return true;
}

INLINE struct draft *draft_in(enum draft_slot slot)
{
	struct draft *draft = bpf_map_lookup_elem(&scratch, &slot);
	if (draft)
		draft->slot = slot;
	return draft;
}

// Where a runtime's next record goes. There is room for the largest.
INLINE void *next_extra(struct draft *draft)
{
	struct sample_header *header = &draft->sample.header;
	u64 used = (u64)header->cgroup_count + header->kernel_frame_count + header->extra_words;
	OPAQUE(used);
	return used <= MAX_WORDS - sizeof(struct label) / sizeof(u64) ? &draft->sample.words[used] : 0;
}

// Returns zero if it cannot be read.
INLINE u64 user_word(u64 address)
{
	u64 word;
	bpf_probe_read_user(&word, sizeof(word), address);
	return word;
}
