// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Finds the parts of user memory that hold the sampled thread's frames. Looking
// up the stack's VMA would cost more than all the rest of a sample, so the top
// is taken from what the kernel or the runtime has noted.
#pragma once
#include "draft.h"

#define MAX_STACK (256 << 10)
#define GUESSED_STACK (16 << 10)
// Unwind rules can name slots below the stack pointer.
#define RED_ZONE 128

// Set on kernels where reading user memory from the perf interrupt can deadlock.
volatile const bool safe_mode;
// Whether bpf_task_pt_regs exists, as it does from Linux 5.15.
volatile const bool has_task_registers;
volatile const u64 kernel_stack_size;

struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct hints);
} process_hints SEC(".maps");

// They are at the top of the kernel's stack.
INLINE u64 *saved_user_registers(struct task_struct *current)
{
	return has_task_registers ? bpf_task_pt_regs(bpf_get_current_task_btf())
				  : READ(current, stack) + kernel_stack_size - KERNEL_SIZEOF(struct pt_regs);
}

// Reports whether the registers are those of 64-bit user code. The context is null in a tracepoint.
INLINE bool read_user_registers(volatile struct sample_context *context, struct task_struct *task, u64 *registers)
{
	if (context && IN_USER_MODE(context->registers[REGISTER_STATE])) {
#pragma unroll
		for (int i = 0; i < REGISTER_COUNT; i++)
			registers[i] = context->registers[i];
	} else {
		bpf_probe_read_kernel(registers, REGISTER_COUNT * sizeof(u64), saved_user_registers(task));
	}
	return IN_64_BIT_USER_MODE(registers[REGISTER_STATE]) && registers[REGISTER_PC] && registers[REGISTER_SP] > RED_ZONE;
}

INLINE void set_segment(struct segment *segment, u64 sp, u64 size, enum stack_end end)
{
	segment->start = sp - RED_ZONE;
	segment->size = MIN(size, MAX_STACK) + RED_ZONE;
	segment->end = size > MAX_STACK ? STACK_END_GUESSED : end;
}

// The main stack ends where exec started it. glibc and musl put a thread's
// own data, which the thread pointer points at, right above its stack.
INLINE void find_native_stack(struct task_struct *task, struct mm_struct *mm, struct sample_header *header, struct segment *segment, u64 sp)
{
	u64 size = READ(mm, start_stack) - sp;
	if (size <= MAX_STACK) {
		set_segment(segment, sp, size, STACK_END_START_OF_PROCESS);
		return;
	}
	size = THREAD_POINTER(task) - sp;
	if (size <= MAX_STACK)
		set_segment(segment, sp, size, STACK_END_TOP);
	else
		set_segment(segment, sp, header->hints.deep_stacks ? MAX_STACK : GUESSED_STACK, STACK_END_GUESSED);
}

// Where the kernel puts the first signal frame on an alternate stack: at one of
// these steps below the top, by the size of the CPU's vector registers. The
// frame is known by its own record of that stack.
#if defined(__TARGET_ARCH_x86)
enum { SIGNAL_STEP = 64, SIGNAL_FIRST = 512 + 456, SIGNAL_STACK_FIELD = 24, SIGNAL_SP_FIELD = 168 };
#elif defined(__TARGET_ARCH_arm64)
enum { SIGNAL_STEP = 16, SIGNAL_FIRST = 4688, SIGNAL_STACK_FIELD = 144, SIGNAL_SP_FIELD = 560 };
#endif
#define SIGNAL_STEPS 192
#define SIGNAL_BATCH 16

// Tries a batch of places. It is global, so that the verifier checks it once.
GLOBAL u64 search_signal_frames(u64 base, u64 frame)
{
	u64 value = 0;
#pragma nounroll
	for (int i = 0; i < SIGNAL_BATCH; i++, frame -= SIGNAL_STEP) {
		if (bpf_probe_read_user(&value, sizeof(value), frame + SIGNAL_STACK_FIELD) != 0)
			break;
		if (value == base) {
			bpf_probe_read_user(&value, sizeof(value), frame + SIGNAL_SP_FIELD);
			return value;
		}
	}
	return 0;
}

// Returns the stack pointer that a signal on the alternate stack interrupted, or zero.
INLINE u64 interrupted_sp(u64 base, u64 top)
{
	u64 frame = (top & -(u64)SIGNAL_STEP) - SIGNAL_FIRST, sp = 0;
#pragma nounroll
	for (int i = 0; i < SIGNAL_STEPS / SIGNAL_BATCH && !sp; i++, frame -= SIGNAL_BATCH * SIGNAL_STEP)
		sp = search_signal_frames(base, frame);
	return sp;
}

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

// Go runs its runtime, C code, the vDSO and signal handlers on other stacks, with the
// callers left on the goroutine's. Reports whether it has set the first segment.
INLINE bool find_go_stacks(struct task_struct *task, struct draft *draft, u64 sp, u64 signalled_sp)
{
	struct sample_header *header = &draft->sample.header;
	u64 running = 0, candidates[2];
	struct goroutine g;
	if (header->hints.goroutine_offset)
		bpf_probe_read_user(&running, sizeof(running), THREAD_POINTER(task) + header->hints.goroutine_offset);
#if defined(__TARGET_ARCH_arm64)
	else
		running = header->registers[REGISTER_G];
#endif
	if (!running || bpf_probe_read_user(&g, sizeof(g), running) != 0 || !g.thread)
		return false;
	u64 thread = g.thread;
	bool found = runs_on(&g, sp);
	if (found)
		set_segment(&header->segments[0], sp, g.high - sp, STACK_END_TOP);

	bpf_probe_read_user(candidates, sizeof(candidates), thread + GO_THREAD_GOROUTINE);
	if (candidates[0] == running || candidates[1] == running) {
		draft->goroutine = running;
		if (!found) { // in the vDSO, which is called without saving the stack pointer
			u64 size = MIN(g.high - g.low, header->hints.deep_stacks ? MAX_STACK : GUESSED_STACK);
			set_segment(&header->segments[0], sp, 1024, STACK_END_TOP);
			set_segment(&header->segments[1], g.high - size, size, STACK_END_GUESSED);
		}
		return true;
	}
	for (int i = 0; i < 2; i++) {
		if (!candidates[i] || bpf_probe_read_user(&g, sizeof(g), candidates[i]) != 0 || g.thread != thread)
			continue;
		u64 left_at = runs_on(&g, signalled_sp) ? signalled_sp : g.saved_sp;
		if (runs_on(&g, left_at)) {
			set_segment(&header->segments[1], left_at, g.high - left_at, STACK_END_TOP);
			draft->goroutine = candidates[i];
			break;
		}
	}
	return found;
}

GLOBAL int find_stacks(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct task_struct *task = bpf_get_current_task();
	struct sample_header *header = &draft->sample.header;
	draft->goroutine = 0;
	struct hints *hints = bpf_map_lookup_elem(&process_hints, &header->process_key);
	header->hints = hints ? *hints : (struct hints){};
	FORGET();

	u64 sp = header->registers[REGISTER_SP];
	u64 base = READ(task, sas_ss_sp), size = READ(task, sas_ss_size);
	u64 signalled_sp = sp - base < size ? interrupted_sp(base, base + size) : 0;
	FORGET();
	if (header->hints.runs_go && find_go_stacks(task, draft, sp, signalled_sp))
		return 0;
	FORGET();

	struct segment *segment = &header->segments[0];
	if (sp - base < size) {
		set_segment(segment, sp, base + size - sp, STACK_END_TOP);
		sp = signalled_sp;
		if (sp <= RED_ZONE)
			return 0;
		segment = &header->segments[1];
	}
	find_native_stack(task, READ(task, mm), header, segment, sp);
	return 0;
}
