// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Copies the sampled thread's chain of CPython frames. It judges nothing: user
// space knows what each version's fields mean.
//
// The steps are global functions, which the verifier checks once and not once for each turn of a loop.
#pragma once
#include "draft.h"

#define MAX_THREAD_STEPS 512
#define THREAD_SLOTS 1024
// A pthread_t lies at the thread pointer, or this little below it, in both glibc and musl.
#define DESCRIPTOR_SIZE 4096
// A name of up to this many words is read along with its header.
#define SHORT_NAME 4

// Defines a function that takes a number of steps, and reports whether to go on.
#define BATCH 16
#define BATCH_OF(name, step) \
	GLOBAL int name(enum draft_slot slot) \
	{ \
		_Pragma("nounroll") for (int i = 0; i < BATCH; i++) \
			if (!step(slot)) \
				return false; \
		return true; \
	}

// The thread state that each thread had last time. It is checked before use, so a collision only costs a search.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, THREAD_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64);
} python_threads SEC(".maps");

// Sets the first frame if the state is this thread's, and is running Python code.
INLINE bool enter_thread(struct draft *draft, u64 state)
{
	struct python *python = &draft->sample.header.hints.python;
	if (draft->walk.thread_pointer - user_word(state + python->thread_id) >= DESCRIPTOR_SIZE)
		return false;
	u64 frame = user_word(state + python->thread_frame);
	draft->sample.header.python_cframe = frame;
	if (python->has_cframe)
		frame = user_word(frame + python->cframe_frame);
	draft->walk.frame = frame;
	return frame != 0;
}

// Tries one thread of one interpreter, and reports whether to go on.
GLOBAL int search_python_threads(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct python *python = &draft->sample.header.hints.python;
	struct walk *walk = &draft->walk;
	if (walk->thread) {
		if (enter_thread(draft, walk->thread))
			return false;
		walk->thread = user_word(walk->thread + python->thread_next);
		return true;
	}
	if (!walk->interpreter)
		return false;
	walk->thread = user_word(walk->interpreter + python->interpreter_threads);
	walk->interpreter = user_word(walk->interpreter + python->interpreter_next);
	return true;
}

BATCH_OF(search_python_batch, search_python_threads)

INLINE bool copy_object(struct walk *walk, u64 address, u8 size) { return bpf_probe_read_user(walk->object, size, address) == 0; }
INLINE u64 field(struct walk *walk, u8 offset) { return *(u64 *)&walk->object[offset]; }

// Adds a string object's length and last bytes to a hash, which is zero if they cannot be read.
INLINE u64 mix_string(struct python *python, struct walk *walk, u64 hash, u64 string)
{
	bool with_text = copy_object(walk, string, python->ascii_data + SHORT_NAME * sizeof(u64));
	if (!with_text && !copy_object(walk, string, python->ascii_data))
		return 0;
	// The state has the size of a character from bit 2, and "is ASCII" in bit 6.
	u64 state = field(walk, python->string_state), length = field(walk, python->string_length) * (state >> 2 & 7);
	u64 end = string + (state & 64 ? python->ascii_data : python->compact_data) + length, size = length;
	OPAQUE(size);
	if (size > sizeof(walk->text))
		size = sizeof(walk->text);
	__builtin_memset(walk->text, 0, sizeof(walk->text));
	if (with_text && state & 64 && size < SHORT_NAME * sizeof(u64)) {
#pragma unroll
		for (int i = 0; i < SHORT_NAME; i++)
			walk->text[i] = field(walk, python->ascii_data + i * sizeof(u64)) & -(u64)(i <= size / sizeof(u64));
		walk->text[size / sizeof(u64) % SHORT_NAME] &= (1ULL << size % sizeof(u64) * 8) - 1;
	} else if (bpf_probe_read_user(walk->text, size, end - size) != 0) {
		return 0;
	}
	FORGET();
#pragma unroll
	for (int i = 0; i < sizeof(walk->text) / sizeof(u64); i++)
		hash = mix(hash, walk->text[i]);
	return mix(hash, length);
}

// A code object can be freed, and its address and even its name's used again,
// before user space reads it. So this covers the name's text too, and the file's
// where the name says as little as <module>. It is zero for what is no code object.
INLINE u64 fingerprint(struct python *python, struct walk *walk, u64 code)
{
	if (!copy_object(walk, code, python->code_size) || field(walk, python->object_type) != python->code_type)
		return 0;
	u64 name = field(walk, python->code_name), file = field(walk, python->code_file);
	u64 hash = mix(mix(mix(0, code), name), (u32)field(walk, python->code_first_line));
	hash = mix_string(python, walk, mix(mix(hash, file), field(walk, python->code_lines)), name);
	if (hash && (u8)walk->text[0] == '<')
		hash = mix_string(python, walk, hash, file);
	return hash ? hash | 1 : 0;
}

// Returns a copy of the next frame. From 3.11 a caller usually lies just below its callee, and one read then takes several.
INLINE void *copy_frame(struct walk *walk, u8 size)
{
	u64 at = walk->frame - walk->window_start;
	if (at > FRAME_WINDOW || at + size > walk->window_size) {
		at = walk->callee - walk->frame < FRAME_WINDOW / 2 ? walk->frame % PAGE : 0;
		OPAQUE(at);
		if (at > FRAME_WINDOW)
			at = FRAME_WINDOW;
		walk->window_start = walk->frame - at;
		walk->window_size = at + size;
		if (bpf_probe_read_user(walk->window, at + size, walk->window_start) != 0)
			return 0;
	}
	FORGET();
	at = walk->frame - walk->window_start;
	walk->callee = walk->frame;
	OPAQUE(at);
	return at <= FRAME_WINDOW ? &walk->window[at] : 0;
}

// Appends one frame, and reports whether to go on.
GLOBAL int append_python_frame(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct sample_header *header = &draft->sample.header;
	struct python *python = &header->hints.python;
	struct walk *walk = &draft->walk;
	struct python_frame *frame = next_extra(draft);
	if (!frame || !walk->frame)
		return false;
	void *copy = copy_frame(walk, python->frame_size);
	if (!copy)
		return false;
	frame->address = walk->frame;
	frame->code = *(u64 *)(copy + python->frame_code) & ~3ULL; // from 3.14, a reference has a tag
	frame->instruction = *(u64 *)(copy + python->frame_instruction);
	frame->detail = *(u64 *)(copy + python->frame_detail);
	walk->frame = *(u64 *)(copy + python->frame_previous);
	frame->fingerprint = fingerprint(python, walk, frame->code);
	header->extra_words += sizeof(*frame) / sizeof(u64);
	// The reader must get a new function's name while its process lives.
	if (frame->fingerprint && first_sight(frame->fingerprint, header->time))
		draft->urgent = true;
	return true;
}

BATCH_OF(append_python_batch, append_python_frame)

GLOBAL int append_python_frames(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct task_struct *task = bpf_get_current_task();
	struct sample_header *header = &draft->sample.header;
	struct walk *walk = &draft->walk;
	u32 place = mix(header->process_key, header->tid) % THREAD_SLOTS;
	u64 *remembered = bpf_map_lookup_elem(&python_threads, &place);
	if (!remembered)
		return 0;
	walk->frame = walk->callee = walk->window_size = 0;
	walk->thread_pointer = THREAD_POINTER(task);
	walk->interpreter = user_word(header->hints.python.interpreters);
	// With several interpreters a thread can have a state in each, and the newest that has frames is the one at work.
	if (user_word(walk->interpreter + header->hints.python.interpreter_next) || !enter_thread(draft, *remembered)) {
		walk->thread = 0;
#pragma nounroll
		for (int i = 0; i < MAX_THREAD_STEPS / BATCH && search_python_batch(draft->slot); i++)
			FORGET();
		*remembered = walk->thread;
	}
	FORGET();
#pragma nounroll
	for (int i = 0; i < MAX_PYTHON_FRAMES / BATCH && append_python_batch(draft->slot); i++)
		FORGET();
	header->extras_left = walk->frame != 0;
	if (header->extras_left) // the state may have been freed, and so is not to be tried again
		*remembered = 0;
	return 0;
}
