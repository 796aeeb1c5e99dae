// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// When a cgroup gets its first task and loses its last. A cgroup can be made
// long before its workload starts, and removed long after it ends, or never.
#pragma once
#include "records.h"

// The tasks of a cgroup's descendants count as its own.
SEC("raw_tracepoint/cgroup_notify_populated")
int cgroup_populated(u64 *arguments)
{
	struct population population = {
		.kind = RECORD_POPULATION,
		.populated = (u32)arguments[2] != 0,
		.id = cgroup_id((struct cgroup *)arguments[0]),
		.time = bpf_ktime_get_ns(),
	};
	if (!defines_targets(population.id >> 48))
		return 0;
	if (bpf_ringbuf_output(&records, &population, sizeof(population), wakeup_flags(false)) != 0)
		COUNT(cgroup_events_lost, 1);
	return 0;
}
