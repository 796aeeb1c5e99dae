// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Counts events by cgroup. Each CPU has one set of events, and whenever its
// cgroup changes, the one that was running is credited with what they counted.
#include "membership.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

#define MAX_EVENTS 64

volatile const u32 event_count;
// A bit for each event whose own times are read. The others share one reading of the clock, which is also the count of those in `clocks`.
volatile const u64 timed, clocks;
// How often a cgroup found the map of accounts full.
u64 refusals;

// A CPU's events start at its number times event_count.
struct {
	MAP_NUMBER(type, MAP_PERF_EVENT_ARRAY);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u32);
} events SEC(".maps");

// `missed` is the part of `enabled` in which the event had no counter.
struct credit {
	u64 count, enabled, missed;
};

struct account {
	u64 cgroups[MAX_HIERARCHIES];
	u16 cgroup_count;
	struct credit credits[MAX_EVENTS]; // the loader cuts this to event_count
};

// By the key of a membership.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct account);
} accounts SEC(".maps");

// Who has the CPU. The idle task has no set and no key.
struct turn {
	u64 set, key;
	struct reading start[MAX_EVENTS];
	// The owner's account as it would be opened: its credits stay zero.
	struct account blank;
};

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct turn);
} turns SEC(".maps");

INLINE struct account *account_of(struct turn *turn)
{
	if (!turn->key)
		return 0;
	struct account *account = bpf_map_lookup_elem(&accounts, &turn->key);
	if (account)
		return account;
	bpf_map_update_elem(&accounts, &turn->key, &turn->blank, UPDATE_IF_NEW);
	account = bpf_map_lookup_elem(&accounts, &turn->key);
	if (!account)
		__sync_fetch_and_add(&refusals, 1);
	return account;
}

INLINE void add(u64 *total, u64 amount)
{
	if (amount) // another CPU may hold the cache line
		__sync_fetch_and_add(total, amount);
}

INLINE void end_turn(struct turn *turn)
{
	struct account *account = account_of(turn);
	u64 first = bpf_get_smp_processor_id() * event_count, time = bpf_ktime_get_ns();
#pragma nounroll
	for (u64 i = 0; i < MAX_EVENTS && i < event_count; i++) {
		struct reading now = {time, time, time}, *start = &turn->start[i];
		long result = 0;
		if (timed >> i & 1)
			result = bpf_perf_event_read_value(&events, first + i, &now, sizeof(now));
		else if (!(clocks >> i & 1))
			result = now.count = bpf_perf_event_read(&events, first + i);
		if (result < 0) // the CPU's kind of core lacks the event
			continue;
		if (account && start->enabled) { // otherwise this is the first reading
			u64 enabled = now.enabled - start->enabled, running = now.running - start->running;
			add(&account->credits[i].count, now.count - start->count);
			add(&account->credits[i].enabled, enabled);
			add(&account->credits[i].missed, enabled - MIN(running, enabled));
		}
		*start = now;
	}
}

INLINE void set_owner(struct turn *turn, struct css_set *set)
{
	turn->set = (u64)set;
	FORGET();
	turn->key = turn->set ? read_membership((void *)turn->set, turn->blank.cgroups, &turn->blank.cgroup_count) : 0;
	FORGET();
}

INLINE struct css_set *current_set(void)
{
	struct task_struct *task = bpf_get_current_task();
	return READ(task, pid) ? READ(task, cgroups) : 0;
}

// Interrupts are off, or at least preemption, wherever this is used. So on one CPU no two programs overlap.
INLINE struct turn *this_turn(void)
{
	u32 zero = 0;
	return bpf_map_lookup_elem(&turns, &zero);
}

// The cgroup-switches event would follow only the hierarchy that has the perf_event controller.
// Calls of helpers are most of this program's cost, and a BTF tracepoint needs none to read a task.
SEC("tp_btf/sched_switch")
int switch_turn(u64 *arguments)
{
	struct turn *turn = this_turn();
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	if (!turn)
		return 0;
	// The task may have been moved while it ran, and some kernels leave a few switches unreported.
	struct css_set *set = previous->pid ? previous->cgroups : 0;
	if (turn->set != (u64)set)
		set_owner(turn, set);
	if (turn->set == (next->pid ? (u64)next->cgroups : 0))
		return 0;
	end_turn(turn);
	if (cgroup_v1 || !next->pid) {
		set_owner(turn, next->pid ? next->cgroups : 0);
	} else {
		turn->set = (u64)next->cgroups;
		turn->key = read_v2_membership(next->cgroups, true, turn->blank.cgroups, &turn->blank.cgroup_count);
	}
	return 0;
}

// What a task did before it moved itself stays with its old cgroup.
SEC("raw_tracepoint/cgroup_attach_task")
int task_moved(u64 *arguments)
{
	struct turn *turn = this_turn();
	if (turn && READ((struct task_struct *)arguments[2], group_leader) == READ(bpf_get_current_task(), group_leader)) {
		end_turn(turn);
		set_owner(turn, current_set());
	}
	return 0;
}

// User space runs this on each CPU before it reads the accounts.
SEC("raw_tracepoint/settle")
int settle(u64 *arguments)
{
	struct turn *turn = this_turn();
	if (turn) {
		set_owner(turn, current_set());
		end_turn(turn);
	}
	return 0;
}
