// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Reports OOM kills, and cgroups whose last task has left. A cgroup's files go
// with it, and a container runtime removes it right after either.
#include "membership.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

// SEND_SIG_PRIV stands in for the details of a signal from the kernel itself.
enum { SIGKILL = 9, SEND_SIG_PRIV = 1 };

struct signal_struct { struct mm_struct *oom_mm; } RELOCATED;
struct task_struct___signals { struct signal_struct *signal; } RELOCATED;
struct cgroup___descendants { int nr_descendants; } RELOCATED;

// The two kinds of report are told apart by their sizes.
struct emptied {
	u64 id;
	u64 is_leaf;
};

struct oom_kill {
	u64 cgroups[MAX_HIERARCHIES];
	u16 cgroup_count;
};

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct emptied *unused_emptied;
const struct oom_kill *unused_oom_kill;

// The reports that found no room.
struct losses {
	u64 kills, emptied;
} lost;

struct {
	MAP_NUMBER(type, MAP_RINGBUF);
	MAP_NUMBER(max_entries, 4096); // the loader sets the size
} reports SEC(".maps");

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
	struct oom_kill kill = {};
	read_membership(READ(victim, cgroups), kill.cgroups, &kill.cgroup_count);
	if (bpf_ringbuf_output(&reports, &kill, sizeof(kill), 0))
		__sync_fetch_and_add(&lost.kills, 1);
	return 0;
}

SEC("raw_tracepoint/cgroup_notify_populated")
int cgroup_emptied(u64 *arguments)
{
	if ((int)arguments[2])
		return 0;
	struct emptied emptied = {
		.id = cgroup_id((struct cgroup *)arguments[0]),
		.is_leaf = READ((struct cgroup___descendants *)arguments[0], nr_descendants) == 0,
	};
	if (!defines_targets(emptied.id >> 48))
		return 0;
	// Most of the ring is kept for kills, so that no churn of cgroups can crowd them out.
	bool has_room = bpf_ringbuf_query(&reports, RING_AVAILABLE) < bpf_ringbuf_query(&reports, RING_SIZE) / 4;
	if (!has_room || bpf_ringbuf_output(&reports, &emptied, sizeof(emptied), 0))
		__sync_fetch_and_add(&lost.emptied, 1);
	return 0;
}
