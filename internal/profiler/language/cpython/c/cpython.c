// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Copies the sampled thread's chain of CPython frames. It judges nothing: user
// space knows what each version's fields mean.
#include "runtime.h"

enum python_limit : u32 {
	MAX_PYTHON_FRAMES = 256,
	// How much of the end of a name a fingerprint covers, in bytes.
	FINGERPRINT_TEXT = 64,
};

// How far below a frame its callers are read along with it.
#define FRAME_WINDOW 1024
#define MAX_THREAD_STEPS 512
#define THREAD_SLOTS 1024
// A pthread_t lies at the thread pointer, or this little below it, in both glibc and musl.
#define DESCRIPTOR_SIZE 4096
// A name of up to this many words is read along with its header.
#define SHORT_NAME 4

// Where an interpreter keeps things: two addresses in its file, and offsets within its structures.
struct settings {
	u64 interpreters, code_type;
	u16 interpreter_next, interpreter_threads;
	u8 thread_next, thread_id, thread_frame;
	// In two versions, a thread's frame is reached through a structure on its C stack.
	u8 has_cframe, cframe_frame;
	u8 frame_size, frame_previous, frame_code, frame_instruction, frame_detail;
	u8 object_type, code_size, code_name, code_file, code_lines, code_first_line;
	u8 string_length, string_state, ascii_data, compact_data;
};

// A record is this, and then the frames from the innermost.
struct head {
	// What the thread's state pointed at.
	u64 cframe;
	// Set if the chain of frames goes on.
	u16 cut;
	// Set if the search for the thread's state gave up.
	u16 unfinished;
	// Set if the process has several interpreters.
	u16 several;
	// Set if the state was taken for the main thread's only because it is the oldest.
	u16 presumed;
};

// One frame's fields as they were, unchecked.
struct frame {
	u64 address, code, fingerprint, instruction, detail;
};

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct head *unused_head;
const struct frame *unused_frame;
const enum python_limit *unused_limit;

// How far the reading has come.
struct walk {
	// Its addresses have been made the process's.
	struct settings settings;
	struct head head;
	u64 interpreter, thread, frame;
	u64 text[FINGERPRINT_TEXT / sizeof(u64)];
	// A field can start at any offset that fits in a byte.
	u8 object[256 + 8];
	u64 callee, window_start, window_size;
	u8 window[FRAME_WINDOW + 256 + 8];
};

// The thread state that each thread had last time. It is checked before use, so a collision only costs a search.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, THREAD_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64);
} python_threads SEC(".maps");

// arm64's kernel learns the main thread's pointer only when that first leaves the CPU. Its state is the last in the list.
INLINE bool is_own_state(struct draft *draft, struct settings *python, u64 state)
{
	if (draft->thread_pointer)
		return draft->thread_pointer - user_word(state + python->thread_id) < DESCRIPTOR_SIZE;
	return draft->sample.header.tid == draft->sample.header.pid && !user_word(state + python->thread_next);
}

// Sets the first frame if the state is this thread's, and is running Python code.
INLINE bool enter_thread(struct draft *draft, u64 state)
{
	struct walk *walk = WORKSPACE(draft, struct walk);
	struct settings *python = &walk->settings;
	if (!is_own_state(draft, python, state))
		return false;
	u64 frame = user_word(state + python->thread_frame);
	walk->head.cframe = frame;
	if (python->has_cframe)
		frame = user_word(frame + python->cframe_frame);
	walk->frame = frame;
	return frame != 0;
}

// Tries one thread of one interpreter, and reports whether to go on.
GLOBAL int search_python_threads(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct walk *walk = WORKSPACE(draft, struct walk);
	struct settings *python = &walk->settings;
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
GLOBAL u64 mix_string(enum draft_slot slot, u64 hash, u64 string)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct walk *walk = WORKSPACE(draft, struct walk);
	struct settings *python = &walk->settings;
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
INLINE u64 fingerprint(enum draft_slot slot, struct settings *python, struct walk *walk, u64 code)
{
	if (!copy_object(walk, code, python->code_size) || field(walk, python->object_type) != python->code_type)
		return 0;
	u64 name = field(walk, python->code_name), file = field(walk, python->code_file);
	u64 hash = mix(mix(mix(0, code), name), (u32)field(walk, python->code_first_line));
	hash = mix_string(slot, mix(mix(hash, file), field(walk, python->code_lines)), name);
	if (hash && (u8)walk->text[0] == '<')
		hash = mix_string(slot, hash, file);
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
	struct walk *walk = WORKSPACE(draft, struct walk);
	struct settings *python = &walk->settings;
	struct frame *frame = next_item(draft);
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
	frame->fingerprint = fingerprint(slot, python, walk, frame->code);
	keep_item(draft, sizeof(*frame));
	// The reader must get a new function's name while its process lives.
	if (frame->fingerprint && first_sight(frame->fingerprint, header->time))
		draft->urgent = true;
	return true;
}

BATCH_OF(append_python_batch, append_python_frame)

INLINE void read_python(struct draft *draft)
{
	struct sample_header *header = &draft->sample.header;
	struct walk *walk = WORKSPACE(draft, struct walk);
	u32 place = mix(header->process_key, header->tid) % THREAD_SLOTS;
	u64 *remembered = bpf_map_lookup_elem(&python_threads, &place);
	struct head *head = &walk->head;
	if (!remembered || !next_item(draft))
		return;
	keep_item(draft, sizeof(*head));
	walk->settings.code_type += draft->bias;
	walk->frame = walk->callee = walk->window_size = 0;
	walk->interpreter = user_word(walk->settings.interpreters + draft->bias);
	*head = (struct head){.several = user_word(walk->interpreter + walk->settings.interpreter_next) != 0, .presumed = !draft->thread_pointer};
	FORGET();
	// With several interpreters a thread can have a state in each, and the newest that has frames is the one at work.
	if (head->several || head->presumed || !enter_thread(draft, *remembered)) {
		walk->thread = 0;
#pragma nounroll
		for (int i = 0; i < MAX_THREAD_STEPS / BATCH && search_python_batch(draft->slot); i++)
			FORGET();
		*remembered = walk->thread;
		head->unfinished = !walk->frame && (walk->thread || walk->interpreter);
	}
	FORGET();
#pragma nounroll
	for (int i = 0; i < MAX_PYTHON_FRAMES / BATCH && append_python_batch(draft->slot); i++)
		FORGET();
	if (walk->frame) // the state may have been freed, and so is not to be tried again
		*remembered = 0;
	FORGET();
	head->cut = walk->frame != 0;
	FORGET();
	struct head *kept = first_item(draft);
	if (kept)
		*kept = *head;
}

RUNTIME(struct settings, read_python)
