// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Reports OOM kills. A cgroup's own count goes with it, and a container runtime removes it right after a kill.
#pragma once
#include "events.h"

// SEND_SIG_PRIV stands in for the details of a signal from the kernel itself.
enum { SIGKILL = 9, SEND_SIG_PRIV = 1 };

struct signal_struct { struct mm_struct *oom_mm; } RELOCATED;
struct task_struct___signals { struct signal_struct *signal; } RELOCATED;

// The last SIGKILL that the kernel sent on a CPU.
struct sigkill {
	u64 sender, receiver;
};

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct sigkill);
} sigkills SEC(".maps");

INLINE struct sigkill *last_sigkill(void)
{
	u32 zero = 0;
	return bpf_map_lookup_elem(&sigkills, &zero);
}

// The OOM killer sends SIGKILL and then marks its victim, without leaving the
// CPU. The mark alone would not do: older kernels give it only a pid, and tasks
// that are exiting anyway are marked too.
SEC("raw_tracepoint/signal_generate")
int signal_sent(u64 *arguments)
{
	if ((int)arguments[0] != SIGKILL || arguments[1] != SEND_SIG_PRIV)
		return 0;
	struct sigkill *last = last_sigkill();
	if (!last)
		return 0;
	// With memory.oom.group, the first victim is killed again along with the rest.
	struct signal_struct *signal = READ((struct task_struct___signals *)arguments[2], signal);
	last->receiver = READ(signal, oom_mm) ? 0 : arguments[2];
	last->sender = (u64)bpf_get_current_task();
	return 0;
}

SEC("raw_tracepoint/mark_victim")
int victim_marked(u64 *arguments)
{
	struct sigkill *last = last_sigkill();
	if (!last || !last->receiver || last->sender != (u64)bpf_get_current_task())
		return 0;
	struct task_struct *victim = (struct task_struct *)last->receiver;
	last->receiver = 0;
	// The argument is the task or its pid, depending on the kernel.
	if (arguments[0] != (u64)victim && arguments[0] != (u32)READ(victim, pid))
		return 0;
	struct {
		struct event event;
		u64 cgroups[MAX_HIERARCHIES];
	} kill;
	__builtin_memset(&kill, 0, sizeof(kill));
	u16 count;
	read_membership(READ(victim, cgroups), kill.cgroups, &count);
	u64 size = sizeof(kill.event) + count * sizeof(u64);
	OPAQUE(size);
	if (size <= sizeof(kill))
		report(&kill.event, EVENT_OOM_KILL, size);
	return 0;
}
