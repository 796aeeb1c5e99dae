// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Which samplers want a task's cgroup, and cgroups as they come and go.
#pragma once
#include "stack.h"

#define MAX_ANCESTORS 16

// Counts the cgroups that were made deeper than that, in any hierarchy. See PopulationHook.
u64 deep_cgroups;

// For a cgroup that user space has yet to decide on.
volatile const struct policy undecided;

// By the key of a membership.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct policy);
} policies SEC(".maps");

INLINE struct cgroup *parent_of(struct cgroup *cgroup)
{
	struct cgroup_subsys_state *parent = READ(cgroup, self.parent);
	return parent ? READ(parent, cgroup) : 0;
}

enum verdict { NO_POLICY, WANTS_SUBTREE, EXCLUDES_SUBTREE };

// It is global, so that the verifier checks it once and not for each ancestor.
GLOBAL enum verdict verdict_of(u64 cgroup)
{
	u64 id = cgroup_id((struct cgroup *)cgroup);
	struct policy *policy = bpf_map_lookup_elem(&policies, &id);
	return !policy ? NO_POLICY : policy->excludes_subtree ? EXCLUDES_SUBTREE : WANTS_SUBTREE;
}

// A cgroup with no policy yet is let through for user space to decide, unless
// it is below an excluded one. The root of the mounted tree always has a
// policy, so a cgroup with no known ancestor lies outside that tree.
GLOBAL int wanted_by_ancestors(u64 set, int has_v1_cgroups)
{
	struct cgroup *cgroup = READ((struct css_set *)set, dfl_cgrp);
#pragma nounroll
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		enum verdict verdict = verdict_of((u64)cgroup);
		// A v1 cgroup may make the task a target of its own, whatever is excluded in the v2 tree.
		if (verdict != NO_POLICY)
			return verdict == WANTS_SUBTREE || has_v1_cgroups;
		cgroup = parent_of(cgroup);
		if (!cgroup)
			return false;
	}
	return true;
}

// Fills in the draft's cgroups and policy, for the current task.
GLOBAL int read_cgroups(enum draft_slot slot)
{
	struct draft *draft = draft_in(slot);
	if (!draft)
		return 0;
	struct task_struct *task = bpf_get_current_task();
	u64 key, *ids = draft->sample.words;
	u16 *count = &draft->sample.header.cgroup_count;
	// Such a kernel also gives the current task a type, which saves up to 20 calls of a helper.
	if (has_task_registers && !cgroup_v1)
		key = read_v2_membership(((struct task_struct *)bpf_get_current_task_btf())->cgroups, true, ids, count);
	else
		key = read_membership(READ(task, cgroups), ids, count);
	draft->sample.header.policy_key = key;
	struct policy *policy = bpf_map_lookup_elem(&policies, &key);
	if (policy)
		draft->policy = *policy;
	else if (cgroup_v1 || wanted_by_ancestors((u64)READ(task, cgroups), *count > 1))
		draft->policy = undecided;
	else
		draft->policy = (struct policy){};
	return 0;
}

INLINE int report_cgroup(struct cgroup *cgroup, enum record_kind kind)
{
	u64 id = cgroup_id(cgroup);
	if (!defines_targets(id >> 48))
		return 0;
	struct cgroup_event *event = bpf_ringbuf_reserve(&records, sizeof(*event), 0);
	if (!event) {
		COUNT(cgroup_events_lost, 1);
		return 0;
	}
	struct kernfs_node *node = READ(cgroup, kn);
	event->kind = kind;
	event->id = id;
	event->parent = cgroup_id(parent_of(cgroup));
	bpf_probe_read_kernel_str(event->name, sizeof(event->name), READ(node, name));
	bpf_ringbuf_submit(event, wakeup_flags(false));
	return 0;
}

// Raw tracepoints need no tracefs, and unlike PERF_RECORD_CGROUP they fire in
// every hierarchy, wherever the perf_event controller is.
SEC("raw_tracepoint/cgroup_mkdir")
int cgroup_created(u64 *arguments)
{
	if (READ((struct cgroup *)arguments[0], level) > MAX_CGROUP_DEPTH) {
		__sync_fetch_and_add(&deep_cgroups, 1);
		// This names no cgroup, and only wakes the reader. A ring with no room for it has done that already.
		struct population wakeup = {.kind = RECORD_POPULATION};
		bpf_ringbuf_output(&records, &wakeup, sizeof(wakeup), wakeup_flags(true));
	}
	return report_cgroup((struct cgroup *)arguments[0], RECORD_CGROUP_CREATED);
}

SEC("raw_tracepoint/cgroup_rmdir")
int cgroup_removed(u64 *arguments)
{
	return report_cgroup((struct cgroup *)arguments[0], RECORD_CGROUP_REMOVED);
}
