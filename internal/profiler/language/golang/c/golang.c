// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Finds the stacks of the sampled goroutine, and copies its pprof labels.
#include "runtime.h"

#define MAX_LABELS 16

struct settings {
	// Where the running goroutine is kept, from the thread pointer. Zero means in its register.
	int goroutine_offset;
	// Where a goroutine keeps its pprof labels, or zero if they are not wanted.
	u16 labels_offset, labels_in_map;
};

// A record of a goroutine that has labels is this, and then the labels.
struct head {
	// How many labels were left out.
	u64 missing;
};

// The lengths are those before cutting.
struct label {
	u32 key_length, value_length;
	u8 key[64], value[128];
};

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct head *unused_head;
const struct label *unused_label;

struct workspace {
	struct settings settings;
	u64 entries, places, missing;
};

// The start of Go's runtime.g, which has not changed since Go 1.5.
struct goroutine {
	u64 low, high;
	u64 unused[4];
	u64 thread;
	u64 saved_sp;
};

// runtime.m keeps the thread's goroutine in one of the two words here, by Go's version.
#define GO_THREAD_GOROUTINE 184

INLINE bool runs_on(struct goroutine *g, u64 sp) { return g->low <= sp && sp < g->high; }

// Go runs its runtime, C code, the vDSO and signal handlers on other stacks, with the callers left on the goroutine's.
// Returns the goroutine that the thread works for, or zero.
INLINE u64 find_stacks(struct draft *draft, struct settings *settings)
{
	struct sample_header *header = &draft->sample.header;
	u64 sp = header->registers[REGISTER_SP], running = 0, candidates[2];
	struct goroutine g;
	if (settings->goroutine_offset)
		running = user_word(draft->thread_pointer + settings->goroutine_offset);
#if defined(__TARGET_ARCH_arm64)
	else
		running = header->registers[REGISTER_G];
#endif
	if (!running || bpf_probe_read_user(&g, sizeof(g), running) != 0 || !g.thread)
		return 0;
	u64 thread = g.thread;
	bool found = runs_on(&g, sp);
	if (found)
		set_segment(&header->segments[0], sp, g.high - sp, STACK_END_TOP);

	bpf_probe_read_user(candidates, sizeof(candidates), thread + GO_THREAD_GOROUTINE);
	if (candidates[0] == running || candidates[1] == running) {
		if (!found) { // in the vDSO, which is called without saving the stack pointer
			u64 size = MIN(g.high - g.low, guessed_size(draft));
			set_segment(&header->segments[0], sp, 1024, STACK_END_TOP);
			set_segment(&header->segments[1], g.high - size, size, STACK_END_GUESSED);
		}
		return running;
	}
	for (int i = 0; i < 2; i++) {
		if (!candidates[i] || bpf_probe_read_user(&g, sizeof(g), candidates[i]) != 0 || g.thread != thread)
			continue;
		u64 left_at = runs_on(&g, draft->signalled_sp) ? draft->signalled_sp : g.saved_sp;
		if (runs_on(&g, left_at)) {
			set_segment(&header->segments[1], left_at, g.high - left_at, STACK_END_TOP);
			return candidates[i];
		}
	}
	return 0;
}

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
GLOBAL int append_label(enum draft_slot slot, u64 i)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct workspace *work = WORKSPACE(draft, struct workspace);
	u64 key = work->entries + i * 2 * sizeof(struct go_string), value = key + sizeof(struct go_string);
	if (work->settings.labels_in_map) {
		u64 bucket = work->entries + i / BUCKET_SLOTS * BUCKET_SIZE;
		i %= BUCKET_SLOTS;
		if ((u8)user_word(bucket + i) < LEAST_FULL_MARK)
			return 0;
		key = bucket + BUCKET_KEYS + i * sizeof(struct go_string);
		value = bucket + BUCKET_VALUES + i * sizeof(struct go_string);
	}
	struct label *label = next_item(draft);
	if (label && copy_text(label->key, sizeof(label->key), &label->key_length, key) && copy_text(label->value, sizeof(label->value), &label->value_length, value)) {
		keep_item(draft, sizeof(*label));
		work->missing--;
	}
	return 0;
}

GLOBAL int append_labels(enum draft_slot slot, u64 goroutine)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct workspace *work = WORKSPACE(draft, struct workspace);
	u64 labels = user_word(goroutine + work->settings.labels_offset);
	if (!labels || !next_item(draft))
		return 0;
	keep_item(draft, sizeof(struct head));
	if (work->settings.labels_in_map) {
		struct go_map map;
		bpf_probe_read_user(&map, sizeof(map), user_word(labels));
		work->missing = MIN(map.count, 0xffff);
		work->entries = map.buckets;
		work->places = map.log2_buckets ? 2 * BUCKET_SLOTS : BUCKET_SLOTS;
	} else {
		struct go_string list;
		bpf_probe_read_user(&list, sizeof(list), labels);
		work->missing = MIN(list.length, 0xffff);
		work->entries = list.data;
		work->places = list.length;
	}
	FORGET();
#pragma nounroll
	for (u64 i = 0; i < MAX_LABELS && i < work->places && work->missing; i++) {
		append_label(draft->slot, i);
		FORGET();
	}
	struct head *head = first_item(draft);
	if (head)
		head->missing = work->missing;
	return 0;
}

INLINE void read_go(struct draft *draft)
{
	struct settings *settings = WORKSPACE(draft, struct settings);
	u64 goroutine = find_stacks(draft, settings);
	FORGET();
	if (goroutine && settings->labels_offset)
		append_labels(draft->slot, goroutine);
}

RUNTIME(struct settings, read_go)
