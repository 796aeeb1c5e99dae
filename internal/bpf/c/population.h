// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// When a cgroup, with its descendants, gets its first task and loses its last.
//
// The tracepoint cgroup_notify_populated says just that, but is the last resort. While it is enabled, the kernel builds the
// path of every ancestor that changes, with interrupts off, at a cost of the cube of a depth that tenants choose.
// The kernel calls cgroup1_check_for_release right before that tracepoint, in every hierarchy, and cgroup_file_notify
// right after it. Each has other callers too, so only the pair counts.
#pragma once
#include "events.h"

struct cgroup_file { struct kernfs_node *kn; } RELOCATED;
struct cgroup___population {
	int nr_descendants, nr_populated_csets, nr_populated_domain_children, nr_populated_threaded_children;
	struct cgroup_file events_file;
} RELOCATED;
// Newer kernels keep the counts here.
struct cgroup_subsys_state___population { int nr_populated_csets, nr_populated_children; } RELOCATED;

// The cgroup that was last checked for release on a CPU. Interrupts are off from there to the notification.
struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u64);
} checked SEC(".maps");

INLINE u64 *last_checked(void)
{
	u32 zero = 0;
	return bpf_map_lookup_elem(&checked, &zero);
}

INLINE int set_checked(u64 cgroup)
{
	u64 *last = last_checked();
	if (last)
		*last = cgroup;
	return 0;
}

INLINE bool is_populated(struct cgroup *cgroup)
{
	struct cgroup___population *counts = (void *)cgroup;
	if (FIELD_EXISTS(counts->nr_populated_csets))
		return READ(counts, nr_populated_csets) || READ(counts, nr_populated_domain_children) || READ(counts, nr_populated_threaded_children);
	struct cgroup_subsys_state___population *self = (void *)&cgroup->self;
	return READ(self, nr_populated_csets) || READ(self, nr_populated_children);
}

// Leaving out the deepest cgroups bounds the events that one fork can cause. Their ancestors are still reported.
INLINE int report_population(struct cgroup *cgroup, bool populated)
{
	struct event event;
	__builtin_memset(&event, 0, sizeof(event));
	event.id = cgroup_id(cgroup);
	if (!defines_targets(event.id >> 48) || READ(cgroup, level) > MAX_CGROUP_DEPTH)
		return 0;
	event.is_leaf = READ((struct cgroup___population *)cgroup, nr_descendants) == 0;
	if (populated)
		report(&event, EVENT_POPULATED, sizeof(event));
	else
		report(&event, EVENT_EMPTIED, sizeof(event));
	return 0;
}

SEC("fentry/cgroup1_check_for_release")
int release_checked(u64 *arguments)
{
	return set_checked(arguments[0]);
}

SEC("fentry/cgroup_file_notify")
int file_notified(u64 *arguments)
{
	u64 *last = last_checked();
	if (!last || !*last)
		return 0;
	struct cgroup *cgroup = (void *)*last;
	*last = 0;
	if (arguments[0] != (u64)&((struct cgroup___population *)cgroup)->events_file)
		return 0;
	return report_population(cgroup, is_populated(cgroup));
}

// For kernels that take no fentry programs, such as older ones for arm64.
SEC("raw_tracepoint/cgroup_notify_populated")
int population_changed(u64 *arguments)
{
	return report_population((struct cgroup *)arguments[0], (u32)arguments[2] != 0);
}
