// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Times the sleeps that are not sampled. A sleep is chosen before its length is
// known, so a long one among thousands of short ones is either missed or weighed
// as thousands of long ones. So each thread gets a ledger, in which its total
// is measured, and samples say only how that is divided among its stacks.
#pragma once
#include "records.h"

// By the address of the task. A ledger is closed at the task's last switch, before that address can be used again.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct ledger);
} ledgers SEC(".maps");

INLINE struct ledger *ledger_of(u64 sleeper)
{
	return bpf_map_lookup_elem(&ledgers, &sleeper);
}

INLINE void add_time(struct off_cpu_time *time, u64 from, u64 woke, u64 to)
{
	woke = MIN(MAX(woke, from), to);
	time->blocked += woke - from;
	time->runnable += to - woke;
}

// Enters the unsampled sleep that a thread is in, if any. `missed` says that it has run since, unreported.
GLOBAL int end_unsampled_sleep(u64 sleeper, int missed)
{
	struct ledger *ledger = ledger_of(sleeper);
	if (!ledger || !ledger->sleep.start)
		return false;
	u64 start = ledger->sleep.start, woke = ledger->sleep.woke;
	u64 end = missed ? MAX(woke, start) : bpf_ktime_get_ns(), cutoff = MIN(start + ledger->cutoff, end);
	// First, so that user space never reads the sleep both as ongoing and in the totals.
	ledger->sleep.start = 0;
	FORGET();
	if (!woke)
		woke = end;
	add_time(&ledger->usual, start, woke, cutoff);
	add_time(&ledger->overrun, cutoff, woke, end);
	return true;
}

INLINE void close_ledger(u64 sleeper, struct ledger *ledger)
{
	struct ledger_closing *record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (record)
		*record = (struct ledger_closing){.kind = RECORD_LEDGER_CLOSED, .sleeper = sleeper, .time = bpf_ktime_get_ns(), .ledger = *ledger};
	bpf_map_delete_elem(&ledgers, &sleeper);
	if (record)
		bpf_ringbuf_submit(record, wakeup_flags(false));
	else
		COUNT(resumptions_lost, 1);
}

// Returns the ledger's time of opening, or zero if there is no room for it.
INLINE u64 open_ledger(u64 sleeper, u64 policy_key, u64 now)
{
	struct ledger ledger = {.opened = now, .policy_key = policy_key};
	if (bpf_map_update_elem(&ledgers, &sleeper, &ledger, UPDATE_IF_NEW) == 0)
		return now;
	COUNT(ledgers_refused, 1);
	return 0;
}
