// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// Chooses which sleeps are sampled. A CPU's samples are shared equally among
// cgroups, and a cgroup's among its sites: the places where its threads sleep.
// So a rare sleep is nearly always taken, however often others happen. The
// chance depends on the past alone, and a sample is weighed by its inverse,
// which makes the estimate unbiased.
#pragma once
#include "records.h"

#define SITE_SLOTS 1024
#define CGROUP_SLOTS 256
// An epoch is about a second.
#define EPOCH_SHIFT 30
// Chances are in 1/CERTAIN, and weights and allowances in 1/UNIT.
#define CERTAIN (1ULL << EPOCH_SHIFT)
#define UNIT SLEEP_WEIGHT_UNIT
// A cgroup's allowance can pass the frequency, since its rare sites leave their shares unused.
#define MOST_ALLOWANCE 2
// A site claims its full share with this many sleeps in an epoch.
#define BUSY_SITE 8
// A sleep is usual up to this many times its site's spacing.
#define USUAL_SPACINGS 16
// This many nanoseconds' worth of ledgers can be opened at once.
#define OPENING_BURST (2 * CERTAIN)

// Counts what happens to one key. Keys that share a slot push each other out, which costs only evenness.
struct activity {
	u32 tag, epoch, current, previous;
	// When a site was last slept in, and the recent time between its sleeps, in 1/CERTAIN of an epoch.
	u32 last, spacing;
	// The chances of a site's sleeps are laid end to end, and one random point is taken in each length of CERTAIN.
	u32 position, point;
};

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, SITE_SLOTS + CGROUP_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct activity);
} activities SEC(".maps");

// The sum of a sampler's chances on one CPU, less what its frequency has paid for.
struct pace {
	u64 debt, time;
	// When the frequency has paid for the ledgers that were opened so far.
	u64 opened_until;
};

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, MAX_SAMPLERS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct pace);
} paces SEC(".maps");

INLINE struct activity *activity_of(u64 hash, u32 slot, u32 epoch)
{
	struct activity *activity = bpf_map_lookup_elem(&activities, &slot);
	if (!activity)
		return 0;
	if (activity->tag != hash >> 32) {
		*activity = (struct activity){.tag = hash >> 32, .epoch = epoch, .spacing = CERTAIN, .point = bpf_get_prandom_u32() % CERTAIN};
	} else if (activity->epoch != epoch) {
		activity->previous = activity->epoch + 1 == epoch ? activity->current : 0;
		activity->current = 0;
		activity->epoch = epoch;
	}
	FORGET();
	return activity;
}

// Returns the samples that each cgroup may have in an epoch. A second's worth of debt is free, and
// every quarter more halves the allowance, until the chances add up to the frequency.
INLINE u64 allowance_at(struct pace *pace, u64 frequency, u64 now)
{
	u64 rate = frequency * UNIT / stride + 1, second = rate * (CERTAIN / UNIT);
	u64 repaid = rate * MIN(now - pace->time, 16 * CERTAIN) / UNIT;
	pace->debt -= MIN(pace->debt, repaid);
	pace->time = now;
	FORGET();
	return rate * MOST_ALLOWANCE >> MIN((MAX(pace->debt, second) - second) * 4 / second, 63);
}

// Opening a ledger takes a sample, to say whose it is. Those have a frequency of their own, or a busy thread among hundreds would wait long for one.
INLINE bool may_open_ledger(struct policy *policy, u64 now)
{
	u32 sampler = policy->off_cpu_sampler;
	struct pace *pace = bpf_map_lookup_elem(&paces, &sampler);
	if (!pace || pace->opened_until > now + OPENING_BURST)
		return false;
	pace->opened_until = MAX(pace->opened_until, now) + CERTAIN * stride / policy->off_cpu_frequency;
	return true;
}

// Returns the sleep's weight, or zero if it is not sampled. Fills in its cutoff.
INLINE u64 choose(struct policy *policy, struct sample_header *header, u64 site_key, u64 now)
{
	u32 epoch = now >> EPOCH_SHIFT, sampler = policy->off_cpu_sampler;
	u64 cgroup_key = mix(0, header->policy_key);
	struct pace *pace = bpf_map_lookup_elem(&paces, &sampler);
	struct activity *site = activity_of(site_key, site_key % SITE_SLOTS, epoch);
	struct activity *cgroup = activity_of(cgroup_key, SITE_SLOTS + cgroup_key % CGROUP_SLOTS, epoch);
	if (!pace || !site || !cgroup)
		return 0;
	u64 gap = site->current || site->previous ? MIN((u32)now - site->last, CERTAIN) : CERTAIN;
	site->spacing = (site->spacing + gap) / 2;
	site->last = now;
	cgroup->current += site->current++ < BUSY_SITE;
	FORGET();

	u64 claims = MAX(MAX(cgroup->current, cgroup->previous), BUSY_SITE);
	u64 chance = allowance_at(pace, policy->off_cpu_frequency, now) * site->spacing * BUSY_SITE / UNIT / claims + 1;
	// CERTAIN is also an epoch in nanoseconds. So a sleep of `chance` nanoseconds would be weighed as one epoch.
	header->cutoff = MAX(chance, (u64)site->spacing * USUAL_SPACINGS);
	FORGET();
	if (chance >= CERTAIN) {
		pace->debt += CERTAIN;
		return UNIT;
	}
	pace->debt += chance;
	u64 from = site->position, to = from + chance, hits = from <= site->point && site->point < to;
	if (to >= CERTAIN) {
		to -= CERTAIN;
		site->point = bpf_get_prandom_u32() % CERTAIN;
		hits += site->point < to;
	}
	site->position = to;
	return hits * CERTAIN * UNIT / chance;
}
