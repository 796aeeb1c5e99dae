// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Which cgroup a task is in, whether it is wanted, and cgroups as they come and go.
#pragma once
#include "records.h"

#define MAX_ANCESTORS 16

// Whether the v1 hierarchies define the targets, and not the v2 tree.
volatile const bool cgroup_v1;

// On v2 the key is a cgroup id; on v1, a hash of all of a task's cgroup ids.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, enum policy);
} policies SEC(".maps");

INLINE u64 cgroup_id(struct cgroup *cgroup)
{
	struct cgroup_root *root = READ(cgroup, root);
	struct kernfs_node *node = READ(cgroup, kn);
	return (u64)READ(root, hierarchy_id) << 48 | READ(node, id);
}

INLINE struct cgroup *parent_of(struct cgroup *cgroup)
{
	struct cgroup_subsys_state *parent = READ(cgroup, self.parent);
	return parent ? READ(parent, cgroup) : 0;
}

// A cgroup with no policy yet is let through for user space to decide, unless
// it is below an excluded one. The root of the mounted tree always has a
// policy, so a cgroup with no known ancestor lies outside that tree.
INLINE bool wanted_by_ancestors(struct task_struct *task)
{
	struct css_set *set = READ(task, cgroups);
	struct cgroup *cgroup = READ(set, dfl_cgrp);
	for (int i = 0; i < MAX_ANCESTORS; i++) {
		cgroup = parent_of(cgroup);
		if (!cgroup)
			return false;
		u64 id = cgroup_id(cgroup);
		enum policy *policy = bpf_map_lookup_elem(&policies, &id);
		if (policy)
			return *policy != POLICY_SKIP_SUBTREE;
	}
	return true;
}

// The list of links covers every hierarchy, also one with no controller, such as name=systemd.
INLINE void read_v1_cgroups(struct task_struct *task, struct sample *sample)
{
	struct css_set *set = READ(task, cgroups);
	struct list_head *head = &set->cgrp_links, *node = head;
	u64 link_offset = (u64)&((struct cgrp_cset_link *)0)->cgrp_link;
	sample->header.policy_key = 0;
	sample->header.cgroup_count = 0;
	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		node = READ(node, next);
		if (!node || node == head)
			break;
		struct cgrp_cset_link *link = (void *)node - link_offset;
		u64 id = cgroup_id(READ(link, cgrp));
		sample->words[i] = id;
		sample->header.policy_key = mix(sample->header.policy_key, id);
		sample->header.cgroup_count = i + 1;
	}
}

// Fills in the sample's cgroups, and reports whether the sample is wanted.
INLINE bool read_cgroups(struct task_struct *task, struct sample *sample)
{
	if (cgroup_v1) {
		read_v1_cgroups(task, sample);
	} else {
		sample->words[0] = sample->header.policy_key = bpf_get_current_cgroup_id();
		sample->header.cgroup_count = 1;
	}
	u64 key = sample->header.policy_key;
	enum policy *policy = bpf_map_lookup_elem(&policies, &key);
	if (policy)
		return *policy == POLICY_SAMPLE;
	return cgroup_v1 || wanted_by_ancestors(task);
}

INLINE int report_cgroup(struct cgroup *cgroup, enum record_kind kind)
{
	u64 id = cgroup_id(cgroup);
	if ((id >> 48 != 0) != cgroup_v1)
		return 0;
	struct cgroup_event *event = bpf_ringbuf_reserve(&records, sizeof(*event), 0);
	if (!event) {
		count(COUNTER_CGROUP_EVENTS_LOST);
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
	return report_cgroup((struct cgroup *)arguments[0], RECORD_CGROUP_CREATED);
}

SEC("raw_tracepoint/cgroup_rmdir")
int cgroup_removed(u64 *arguments)
{
	return report_cgroup((struct cgroup *)arguments[0], RECORD_CGROUP_REMOVED);
}
