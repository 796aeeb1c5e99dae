// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Notes the function of each JavaScript frame on the sampled stack. A frame points at a closure, which
// any garbage collection can move, so that cannot wait. It also takes the fingerprints with which user space
// checks what it reads later. What looks like a frame and is none does no harm: user space has its own walk.
#include "runtime.h"

enum v8_constant : u32 {
	// A site's hash covers the aligned block of so many bytes of code.
	CODE_BLOCK = 32,
	// A scope with this many variables has one hash table in the place of their names.
	MAX_INLINE_NAMES = 75,
	// Nothing of V8's lies below this address.
	LOWEST_OBJECT = 1 << 20,
};

// A turn follows one frame pointer, or searches SEARCH_WORDS of the stack for one.
#define MAX_TURNS 1024
#define SEARCH_WORDS 16
#define MAX_SEARCH (48 << 10)
// New code in the innermost frames wakes the reader, once for each piece of this size.
#define WAKING_FRAMES 8
#define WAKING_BYTES 512
#define WITNESS_SLOTS 8192
// A frame that is no function's has its type, doubled, in the place of a context.
#define MAX_MARKER 128

#if defined(__TARGET_ARCH_x86)
// Where an entry frame keeps the last exit frame, and how far below the stack pointer a returning function has left its closure.
enum { FRAME_POINTER = 4, ENTRY_LINK = 64, LEFT_CLOSURE = 24 };
#define RETURN_ADDRESS(registers, sp, i) user_word(sp + i * sizeof(u64))
#define CODE_ADDRESS(address) (address)
#elif defined(__TARGET_ARCH_arm64)
enum { FRAME_POINTER = 29, ENTRY_LINK = 24, LEFT_CLOSURE = 32 };
#define RETURN_ADDRESS(registers, sp, i) (i ? user_word(sp + sizeof(u64)) : registers[30])
#define CODE_ADDRESS(address) ((address) & ((1ULL << 48) - 1))
#endif

// Offsets within V8's objects, and its numbers for types.
struct settings {
	u16 scope_type, closure_type;
	u8 map_type, closure_shared, closure_register, entry_marker;
	u8 shared_name, shared_script, shared_literal, script_id;
	// scope_start is zero where a function's position follows its names.
	u8 scope_count, scope_variables, scope_start, string_length;
};

struct function {
	// The SharedFunctionInfo, which only a full collection moves or frees. It is zero if there is none.
	u64 shared;
	// Hashes of which function of which script it is, and of its name.
	u32 identity, witness;
};

// The end of an address in code, and a hash of the code around it, which is zero if that could not be read.
struct site {
	u16 address, hash;
};

struct frame {
	struct function function;
	// The end of its frame pointer.
	u32 pointer;
	struct site site;
};

// A record is this, and then the frames from the innermost. It is for code that has no frame at the moment.
struct head {
	// The function that is being called, and the one that has just been left.
	struct function called, left;
	// The sampled instruction, and the two likeliest places that it returns to.
	struct site sites[4];
};

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct head *unused_head;
const struct frame *unused_frame;
const enum v8_constant *unused_constant;

// What surrounds the frame pointer of a JavaScript frame.
struct slots {
	u64 argument_count, closure, context, caller, link;
};
#define WORDS_BELOW (offsetof(struct slots, caller) / sizeof(u64))

struct walk {
	struct settings settings;
	// fp is zero during a search, which goes on from `searched`.
	u64 fp, pc, searched, top, search_left;
	u64 frames, frames_at_entry;
	u64 script, script_id;
	struct function function;
	// A field can start at any offset that fits in a byte.
	u8 object[256 + 8];
	u64 window[SEARCH_WORDS + WORDS_BELOW + 1];
};

// Each slot has a function's identity above its witness, which takes six reads to make.
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, WITNESS_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64);
} v8_witnesses SEC(".maps");

// A read that faults costs as much as twenty that do not, so integers are not tried.
INLINE bool is_address(u64 word) { return word - LOWEST_OBJECT < 1ULL << 48; }
INLINE bool is_object(u64 word) { return (word & 7) == 1 && is_address(word); }
INLINE u64 field_of(u64 object, u64 offset) { return user_word(object - 1 + offset); }
INLINE u64 copied(struct walk *walk, u8 offset) { return *(u64 *)&walk->object[offset]; }

GLOBAL int v8_type_of(u64 object, u64 map_type)
{
	u64 map = field_of(object, 0);
	// The collector leaves the new address in an object that it has moved.
	if (!(map & 1) && is_address(map))
		map = user_word(map);
	return is_object(map) ? (u16)field_of(map, map_type) : -1;
}

// Hashes a function's name, inferred name and position. A dead function's memory can look whole while its name's
// has gone to another, so its identity is not enough. heap.witness does the same.
GLOBAL int v8_witness(enum draft_slot slot, u64 name)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct settings *v8 = &WORKSPACE(draft, struct walk)->settings;
	int type = v8_type_of(name, v8->map_type);
	if (type < 0)
		return 0;
	u64 hash = 0;
	if (type == v8->scope_type) {
		u64 scope = name, count = field_of(scope, v8->scope_count) >> 32;
		u64 at = v8->scope_variables + (count + (count < MAX_INLINE_NAMES ? count : 1)) * sizeof(u64);
		// The name, its variable's slot, the inferred name, and in some versions the position.
		u64 names[4];
		if (bpf_probe_read_user(names, sizeof(names), scope - 1 + at) != 0)
			return 0;
		name = names[0];
		hash = mix(hash, v8->scope_start ? field_of(scope, v8->scope_start) : names[3]);
		if (is_object(names[2]))
			hash = mix(hash, (u32)field_of(names[2], v8->string_length));
	}
	// V8's own hash of the text lies before the length.
	if (is_object(name)) {
		u64 text = field_of(name, v8->string_length - sizeof(u32));
		if (!text)
			return 0;
		hash = mix(hash, text);
	}
	return hash | 1;
}

// Sets walk->function from a closure, and reports whether it is one.
GLOBAL int v8_describe(enum draft_slot slot, u64 closure)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct walk *walk = WORKSPACE(draft, struct walk);
	struct settings *v8 = &walk->settings;
	struct sample_header *header = &draft->sample.header;
	u64 shared = field_of(closure, v8->closure_shared);
	if (!is_object(shared) || bpf_probe_read_user(walk->object, v8->shared_literal + sizeof(u32), shared - 1) != 0)
		return false;
	u64 script = copied(walk, v8->shared_script), name = copied(walk, v8->shared_name);
	if (!is_object(script) || !is_object(name))
		return false;
	if (script != walk->script)
		walk->script_id = field_of(script, v8->script_id);
	walk->script = script;
	FORGET();
	u32 identity = mix(mix(0, walk->script_id), (u32)copied(walk, v8->shared_literal));
	// Compiling a function puts a scope in the place of its name, which changes the witness.
	u64 key = mix(mix(mix(header->process_key, shared), identity), name);
	u32 place = key % WITNESS_SLOTS;
	u64 *known = bpf_map_lookup_elem(&v8_witnesses, &place);
	if (!known)
		return false;
	u64 entry = *known;
	if (entry >> 32 != key >> 32) {
		u32 witness = v8_witness(slot, name);
		if (!witness)
			return false;
		*known = entry = key >> 32 << 32 | witness;
		// The reader must get a new function's name while it and its process live.
		draft->urgent |= first_sight(key, header->time);
	}
	walk->function = (struct function){.shared = shared, .identity = identity, .witness = entry};
	return true;
}

// Returns a struct site. hashOfBlock does the same.
GLOBAL int v8_site(u64 address)
{
	u64 block[CODE_BLOCK / sizeof(u64)], hash = 0;
	if (!is_address(address) || (u32)(address + 1) == 0 || bpf_probe_read_user(block, sizeof(block), address & -(u64)CODE_BLOCK) != 0)
		return (u16)address;
#pragma unroll
	for (int i = 0; i < CODE_BLOCK / sizeof(u64); i++)
		hash = mix(hash, block[i]);
	return (u16)address | (hash | 1) << 16;
}

INLINE struct site site_at(u64 address)
{
	u32 site = v8_site(address);
	return (struct site){site, site >> 16};
}

INLINE bool is_above(struct walk *walk, u64 pointer, u64 fp) { return pointer % 8 == 0 && pointer > fp && pointer < walk->top; }

// Tries the next words of the stack for a frame of V8's, since native code need keep no frame pointer. It reports whether to go on.
GLOBAL int v8_search(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct walk *walk = WORKSPACE(draft, struct walk);
	if (!walk->search_left-- || walk->searched + sizeof(walk->window) > walk->top)
		return false;
	bpf_probe_read_user(walk->window, sizeof(walk->window), walk->searched - WORDS_BELOW * sizeof(u64)); // a failure leaves zeros
#pragma nounroll
	for (int i = 0; i < SEARCH_WORDS; i++) {
		FORGET();
		struct slots *slots = (void *)&walk->window[i];
		u64 fp = walk->searched;
		walk->searched += sizeof(u64);
		if (!is_above(walk, slots->caller, fp))
			continue;
		// An exit frame has its own stack pointer in the place of a closure.
		bool is_exit = slots->context - 1 < MAX_MARKER && fp - slots->closure - 1 < PAGE;
		if (is_exit || (is_object(slots->context) && is_object(slots->closure) && (u32)slots->argument_count < 256)) {
			walk->fp = fp;
			walk->pc = 0;
			break;
		}
	}
	return true;
}

// Reports whether there was room.
INLINE bool append_frame(struct draft *draft, struct walk *walk)
{
	struct site site = site_at(walk->pc);
	struct frame *frame = next_item(draft);
	if (!frame)
		return false;
	*frame = (struct frame){.function = walk->function, .pointer = walk->fp, .site = site};
	keep_item(draft, sizeof(*frame));
	// The innermost frame's address is often a builtin's, which is no news in another function.
	u64 code = mix(walk->pc / WAKING_BYTES, walk->frames ? walk->function.identity : 0);
	if (walk->frames++ < WAKING_FRAMES)
		draft->urgent |= first_sight(mix(code, draft->sample.header.process_key), draft->sample.header.time);
	return true;
}

// Takes one turn, and reports whether to go on.
GLOBAL int v8_follow(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return false;
	struct walk *walk = WORKSPACE(draft, struct walk);
	if (!walk->fp)
		return v8_search(slot);
	struct slots slots;
	bpf_probe_read_user(&slots, sizeof(slots), walk->fp - WORDS_BELOW * sizeof(u64));
	if (!is_above(walk, slots.caller, walk->fp) && slots.context != walk->settings.entry_marker) {
		walk->fp = 0;
		return true;
	}
	if (is_object(slots.context) && is_object(slots.closure) && v8_describe(slot, slots.closure) && !append_frame(draft, walk))
		return false;
	FORGET();
	// An entry frame leads past the native code that called it.
	if (slots.context == walk->settings.entry_marker && walk->frames != walk->frames_at_entry) {
		walk->frames_at_entry = walk->frames;
		slots.caller = user_word(walk->fp - ENTRY_LINK);
		if (!slots.caller)
			return false;
	}
	FORGET();
	walk->searched = walk->fp + 2 * sizeof(u64);
	walk->fp = is_above(walk, slots.caller, walk->fp) ? slots.caller : 0;
	walk->pc = CODE_ADDRESS(slots.link) - 1;
	return true;
}

BATCH_OF(v8_follow_batch, v8_follow)

INLINE void describe_if_closure(struct draft *draft, u64 word, struct function *into)
{
	struct walk *walk = WORKSPACE(draft, struct walk);
	if (is_object(word) && v8_type_of(word, walk->settings.map_type) >= walk->settings.closure_type && v8_describe(draft->slot, word))
		*into = walk->function;
	FORGET();
}

GLOBAL int v8_fill_head(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	struct head *head = draft ? first_item(draft) : 0;
	if (!head)
		return 0;
	struct walk *walk = WORKSPACE(draft, struct walk);
	u64 *registers = draft->sample.header.registers, sp = registers[REGISTER_SP];
	*head = (struct head){};
	if (!walk->frames)
		return 0;
	head->sites[0] = site_at(registers[REGISTER_PC]);
	head->sites[1] = site_at(CODE_ADDRESS(RETURN_ADDRESS(registers, sp, 0)) - 1);
	head->sites[2] = site_at(CODE_ADDRESS(RETURN_ADDRESS(registers, sp, 1)) - 1);
	describe_if_closure(draft, registers[walk->settings.closure_register % 16], &head->called);
	describe_if_closure(draft, user_word(sp - LEFT_CLOSURE), &head->left);
	return 0;
}

INLINE void read_v8(struct draft *draft)
{
	struct walk *walk = WORKSPACE(draft, struct walk);
	u64 *registers = draft->sample.header.registers;
	if (!next_item(draft))
		return;
	keep_item(draft, sizeof(struct head));
	u64 sp = draft->signalled_sp ?: registers[REGISTER_SP];
	walk->top = sp + MIN(MIN(draft->start_stack - sp, draft->thread_pointer - sp), MAX_STACK);
	walk->searched = sp & -8ULL;
	walk->search_left = MAX_SEARCH / SEARCH_WORDS / sizeof(u64);
	walk->frames = walk->frames_at_entry = walk->script = 0;
	walk->pc = registers[REGISTER_PC];
	FORGET();
	walk->fp = is_above(walk, registers[FRAME_POINTER], walk->searched - 1) ? registers[FRAME_POINTER] : 0;
	FORGET();
#pragma nounroll
	for (int i = 0; i < MAX_TURNS / BATCH && v8_follow_batch(draft->slot); i++)
		FORGET();
	v8_fill_head(draft->slot);
}

RUNTIME(struct settings, read_v8)
