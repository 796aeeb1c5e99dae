// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Takes a stack sample when a perf event overflows, and when a thread leaves its CPU.
#include "capture.h"
#include "cgroups.h"
#include "pace.h"
#include "populated.h"
#include "weight.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct cgroup_event *unused_cgroup_event;
const struct resumption *unused_resumption;
const struct population *unused_population;
const struct python_frame *unused_python_frame;
const struct label *unused_label;

SEC("perf_event")
int take_sample(struct sample_context *context)
{
	struct draft *draft = draft_in(DRAFT_OF_EVENT);
	// The idle task's share is weighed too, or the next task would get it.
	if (!draft || !weigh(context, &draft->sample.header) || bpf_get_current_pid_tgid() == 0)
		return 0;
	FORGET();
	struct task_struct *task = bpf_get_current_task();
	draft->sample.header.sleeper = 0;
	read_cgroups(task, draft);
	if (draft->policy.samplers >> (draft->sample.header.sampler % MAX_SAMPLERS) & 1)
		capture(context, context, task, draft);
	return 0;
}

// By the address of the task, which cannot be freed before it has run again.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct sleep);
} sleepers SEC(".maps");

INLINE void report_resumption(u64 sleeper, bool missed)
{
	struct sleep *sleep = bpf_map_lookup_elem(&sleepers, &sleeper);
	if (!sleep)
		return;
	struct resumption *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (record)
		*record = (struct resumption){.kind = RECORD_RESUMED, .sleeper = sleeper, .sleep = *sleep, .end = missed ? sleep->woke : bpf_ktime_get_ns()};
	bpf_map_delete_elem(&sleepers, &sleeper);
	if (record) {
		bpf_ringbuf_submit(record, wakeup_flags(false));
	} else {
		COUNT(resumptions_lost, 1);
		note_overflow(bpf_ktime_get_ns());
	}
}

// A thread's place is known well enough by its user registers. A preempted thread has no place of its choosing.
INLINE u64 site_of(struct task_struct *task, bool runnable)
{
	u64 *registers = saved_user_registers(task), pc = 0, sp = 0;
	if (!runnable) {
		bpf_probe_read_kernel(&pc, sizeof(pc), registers + REGISTER_PC);
		bpf_probe_read_kernel(&sp, sizeof(sp), registers + REGISTER_SP);
	}
	return mix(mix(mix(0, (u64)task), pc), sp);
}

// A user stack can be copied only while its thread is the running one, so a sleep is chosen before its length is known.
SEC("raw_tracepoint/sched_switch")
int task_switched(u64 *arguments)
{
	struct task_struct *task = (void *)arguments[1];
	report_resumption(arguments[2], false);
	// Some kernels leave a few switches unreported, and this one may be the first sign that the task ran.
	report_resumption(arguments[1], true);

	// With no memory of its own it is idle, a kernel thread, or at its end.
	struct draft *draft = draft_in(DRAFT_OF_SWITCH);
	if (!draft || !READ(task, mm))
		return 0;
	read_cgroups(task, draft);
	if (!draft->policy.off_cpu_frequency)
		return 0;

	struct sample_header *header = &draft->sample.header;
	u64 now = bpf_ktime_get_ns(), sleeper = (u64)task;
	bool runnable = (u8)arguments[0] || is_runnable(task);
	header->weight = choose(&draft->policy, header->policy_key, site_of(task, runnable), now);
	FORGET();
	if (!header->weight)
		return 0;
	struct sleep sleep = {.start = now, .woke = runnable ? now : 0};
	if (bpf_map_update_elem(&sleepers, &sleeper, &sleep, UPDATE_ANY) != 0) {
		COUNT(sleepers_refused, 1);
		return 0;
	}
	header->time = now;
	header->sleeper = sleeper;
	header->sampler = draft->policy.off_cpu_sampler;
	if (!capture(arguments, 0, task, draft))
		bpf_map_delete_elem(&sleepers, &sleeper);
	return 0;
}

SEC("raw_tracepoint/sched_wakeup")
int task_woken(u64 *arguments)
{
	u64 sleeper = arguments[0];
	struct sleep *sleep = bpf_map_lookup_elem(&sleepers, &sleeper);
	if (sleep && !sleep->woke)
		sleep->woke = bpf_ktime_get_ns();
	return 0;
}
