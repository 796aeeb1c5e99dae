// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Takes a stack sample when a perf event overflows, and when a thread leaves its CPU.
#include "capture.h"
#include "cgroups.h"
#include "ledger.h"
#include "pace.h"
#include "weight.h"

char program_license[] SEC("license") = "Dual BSD/GPL";

// bpf2go emits a Go type only for what the object's BTF mentions.
const struct resumption *unused_resumption;
const struct ledger_closing *unused_ledger_closing;
const struct binding *unused_binding;
const struct runtime_record *unused_runtime_record;
const enum limit *unused_limit;

// The programs that take samples are replaced when a runtime is added to them. An event keeps the
// program that it was first given, so what is attached only passes on to the current one.
#define ENTRY(section, name, programs) \
	struct { \
		MAP_NUMBER(type, MAP_PROG_ARRAY); \
		MAP_NUMBER(max_entries, 1); \
		MAP_TYPE(key, u32); \
		MAP_TYPE(value, u32); \
	} programs SEC(".maps"); \
	SEC(section) int name(void *context) \
	{ \
		bpf_tail_call(context, &programs, 0); \
		return 0; \
	}

ENTRY("perf_event", enter_sample, on_sample)
ENTRY("raw_tracepoint/sched_switch", enter_switch, on_switch)

// With its stages inlined here, recent verifiers go over the whole program twice.
SEC("perf_event")
int take_sample(struct bpf_perf_event_data *context)
{
	// The idle task's share is weighed too, or the next task would get it.
	if (!weigh(context) || bpf_get_current_pid_tgid() == 0)
		return 0;
	read_cgroups(DRAFT_OF_EVENT);
	struct draft *draft = draft_in(DRAFT_OF_EVENT);
	if (!draft)
		return 0;
	draft->sample.header.sleeper = 0;
	if (draft->policy.samplers >> (draft->sample.header.sampler % MAX_SAMPLERS) & 1)
		capture(context, context, bpf_get_current_task(), draft);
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

// Frees what a sample holds if it cannot be sent. User space would never learn of a ledger that it has opened.
INLINE void abandon(struct sample_header *header)
{
	bpf_map_delete_elem(&sleepers, &header->sleeper);
	if (header->ledger == header->time)
		bpf_map_delete_elem(&ledgers, &header->sleeper);
}

// Returns false if the sleep is not sampled. It then goes in the thread's ledger, if there is one.
GLOBAL int choose_sleep(u64 sleeper, int preempted)
{
	struct task_struct *task = (void *)sleeper;
	struct draft *draft = draft_in(DRAFT_OF_SWITCH);
	if (!draft)
		return false;
	struct sample_header *header = &draft->sample.header;
	// With no memory of its own it is idle, a kernel thread, or at its end.
	draft->policy.off_cpu_frequency = 0;
	if (READ(task, mm))
		read_cgroups(DRAFT_OF_SWITCH);
	FORGET();

	struct ledger *ledger = ledger_of(sleeper);
	// Some kernels leave a few switches unreported, and this one may be the first sign that the task ran.
	if (ledger && ledger->sleep.start)
		end_unsampled_sleep(sleeper, true);
	if (ledger && (!draft->policy.off_cpu_frequency || ledger->policy_key != header->policy_key)) {
		close_ledger(sleeper, ledger);
		ledger = 0;
	}
	if (!draft->policy.off_cpu_frequency)
		return false;

	u64 now = bpf_ktime_get_ns();
	bool runnable = preempted || is_runnable(task);
	struct sleep sleep = {.start = now, .woke = runnable ? now : 0};
	header->weight = choose(&draft->policy, header, site_of(task, runnable), now);
	header->ledger = ledger ? ledger->opened : 0;
	FORGET();
	if (!ledger && may_open_ledger(&draft->policy, now)) {
		header->ledger = open_ledger(sleeper, header->policy_key, now);
		if (header->ledger)
			header->weight = UNIT;
	} else if (!ledger && header->weight) {
		header->ledger = open_ledger(sleeper, header->policy_key, now);
	}
	FORGET();
	if (!header->weight) {
		if (ledger) {
			ledger->cutoff = header->cutoff;
			ledger->sleep.woke = sleep.woke;
			FORGET();
			ledger->sleep.start = now;
		}
		return false;
	}
	header->time = now;
	header->sleeper = sleeper;
	header->sampler = draft->policy.off_cpu_sampler;
	if (bpf_map_update_elem(&sleepers, &sleeper, &sleep, UPDATE_ANY) == 0)
		return true;
	COUNT(sleepers_refused, 1);
	abandon(header);
	return false;
}

// A user stack can be copied only while its thread is the running one, so a sleep is chosen before its length is known.
SEC("raw_tracepoint/sched_switch")
int task_switched(u64 *arguments)
{
	u64 sleeper = arguments[1], next = arguments[2];
	// A sleep is either sampled or in a ledger.
	if (!end_unsampled_sleep(next, false))
		report_resumption(next, false);
	// The switch to this task may have gone unreported.
	report_resumption(sleeper, true);

	struct draft *draft = draft_in(DRAFT_OF_SWITCH);
	if (draft && choose_sleep(sleeper, (u8)arguments[0]) && !capture(arguments, 0, (void *)sleeper, draft))
		abandon(&draft->sample.header);
	return 0;
}

SEC("raw_tracepoint/sched_wakeup")
int task_woken(u64 *arguments)
{
	u64 sleeper = arguments[0];
	struct ledger *ledger = ledger_of(sleeper);
	struct sleep *sleep = ledger && ledger->sleep.start ? &ledger->sleep : bpf_map_lookup_elem(&sleepers, &sleeper);
	if (sleep && !sleep->woke)
		sleep->woke = bpf_ktime_get_ns();
	return 0;
}
