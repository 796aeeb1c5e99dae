// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Copies the pprof labels of the sampled goroutine.
#pragma once
#include "draft.h"

struct go_string {
	u64 data, length;
};

// Up to Go 1.23 labels are in a map, whose buckets each have eight marks, eight keys, eight values and a link.
struct go_map {
	u64 count;
	u8 flags, log2_buckets;
	u64 buckets;
};
enum { BUCKET_SLOTS = 8, BUCKET_KEYS = 8, BUCKET_VALUES = 8 + 8 * 16, BUCKET_SIZE = 8 + 2 * 8 * 16 + 8, LEAST_FULL_MARK = 5 };

INLINE bool copy_text(u8 *to, u64 room, u32 *length, u64 address)
{
	struct go_string text;
	if (bpf_probe_read_user(&text, sizeof(text), address) != 0)
		return false;
	u64 size = text.length;
	*length = MIN(size, 0xffff);
	OPAQUE(size);
	if (size > room)
		size = room;
	return bpf_probe_read_user(to, size, text.data) == 0;
}

// Appends the label in one place of the list or the map, if there is one.
GLOBAL int append_label(enum draft_slot slot, u64 entries, u64 i)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct sample_header *header = &draft->sample.header;
	u64 key = entries + i * 2 * sizeof(struct go_string), value = key + sizeof(struct go_string);
	if (header->hints.labels_in_map) {
		u64 bucket = entries + i / BUCKET_SLOTS * BUCKET_SIZE;
		i %= BUCKET_SLOTS;
		if ((u8)user_word(bucket + i) < LEAST_FULL_MARK)
			return 0;
		key = bucket + BUCKET_KEYS + i * sizeof(struct go_string);
		value = bucket + BUCKET_VALUES + i * sizeof(struct go_string);
	}
	struct label *label = next_extra(draft);
	if (label && copy_text(label->key, sizeof(label->key), &label->key_length, key) && copy_text(label->value, sizeof(label->value), &label->value_length, value)) {
		header->extra_words += sizeof(*label) / sizeof(u64);
		header->extras_left--;
	}
	return 0;
}

GLOBAL int append_labels(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct sample_header *header = &draft->sample.header;
	u64 labels = user_word(draft->goroutine + header->hints.labels_offset), entries, places;
	if (!labels)
		return 0;
	if (header->hints.labels_in_map) {
		struct go_map map;
		bpf_probe_read_user(&map, sizeof(map), user_word(labels));
		header->extras_left = MIN(map.count, 0xffff);
		entries = map.buckets;
		places = map.log2_buckets ? 2 * BUCKET_SLOTS : BUCKET_SLOTS;
	} else {
		struct go_string list;
		bpf_probe_read_user(&list, sizeof(list), labels);
		header->extras_left = MIN(list.length, 0xffff);
		entries = list.data;
		places = list.length;
	}
	draft->walk.entries = entries;
	draft->walk.places = places;
	FORGET();
#pragma nounroll
	for (u64 i = 0; i < MAX_LABELS && i < draft->walk.places && header->extras_left; i++) {
		append_label(draft->slot, draft->walk.entries, i);
		FORGET();
	}
	return 0;
}
