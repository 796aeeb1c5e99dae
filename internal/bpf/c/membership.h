// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Which cgroups a task is in.
#pragma once
#include "kernel.h"

#define MAX_HIERARCHIES 16

// Whether the v1 hierarchies define the targets, and not the v2 tree.
volatile const bool cgroup_v1;

INLINE u64 cgroup_id(struct cgroup *cgroup)
{
	struct cgroup_root *root = READ(cgroup, root);
	struct kernfs_node *node = READ(cgroup, kn);
	return (u64)READ(root, hierarchy_id) << 48 | READ(node, id);
}

// Lists a task's cgroups, and returns their key: on v2 the one id, and on v1 a hash of all.
INLINE u64 read_membership(struct css_set *set, u64 ids[MAX_HIERARCHIES], u16 *count)
{
	if (!cgroup_v1) {
		struct cgroup *cgroup = READ(set, dfl_cgrp);
		struct kernfs_node *node = READ(cgroup, kn);
		*count = 1;
		return ids[0] = READ(node, id);
	}
	// The list of links covers every hierarchy, also one with no controller, such as name=systemd.
	struct list_head *head = &set->cgrp_links, *node = head;
	u64 key = 0, link_offset = (u64)&((struct cgrp_cset_link *)0)->cgrp_link;
	*count = 0;
	for (int i = 0; i < MAX_HIERARCHIES; i++) {
		node = READ(node, next);
		if (!node || node == head)
			break;
		struct cgrp_cset_link *link = (void *)node - link_offset;
		u64 id = cgroup_id(READ(link, cgrp));
		ids[i] = id;
		key = mix(key, id);
		*count = i + 1;
	}
	return key;
}
