// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
//
// How much of its event a sample stands for. That is more than the period after
// the kernel has throttled the event, or has lent its counter to another.
#pragma once
#include "draft.h"
#include "records.h"

// The kernel's mark on an event that it has stopped until the next tick.
#define THROTTLED (~0ULL)
// Bounds the error where the ticks are skewed.
#define MOST_THROTTLING 32

volatile const u64 tick_ns;

// One sampler's event on one CPU.
struct stream {
	u32 sampler;
	// Set for a clock. Its timer runs a little faster than its period.
	u32 period_ns, timer_ns;
	// A precise event must not be read in its own interrupt.
	u32 precise;

	u32 throttled, skipped;
	u64 time, owed;
	// The time that one period took, just before the event was throttled.
	u64 spacing;
	struct reading last;
};

// By the id of the perf event.
struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1); // the loader sets the size
	MAP_TYPE(key, u64);
	MAP_TYPE(value, struct stream);
} streams SEC(".maps");

// Skipping samples, unlike changing the timer's period, loses no part of a period.
INLINE u64 weigh_clock(struct stream *stream, u64 elapsed)
{
	u64 timer = stream->timer_ns;
	stream->owed += stream->throttled ? MIN(MAX(elapsed, timer), timer + tick_ns) : timer;
	if (++stream->skipped < stride)
		return 0;
	// A sample weighs whole periods, so now and then one weighs nothing and is not taken.
	u64 weight = stream->owed - stream->owed % stream->period_ns;
	stream->owed -= weight;
	stream->skipped = 0;
	return weight;
}

// The product would overflow for a long period, so the ratio is taken first.
INLINE u64 scale(u64 value, u64 numerator, u64 denominator)
{
	return denominator && numerator > denominator ? value * ((numerator << 10) / denominator) >> 10 : value;
}

// The count since the last sample is right whatever the period was meanwhile.
INLINE u64 weigh_count(struct bpf_perf_event_data *context, struct stream *stream, u64 elapsed)
{
	struct reading now;
	COUNT(overflows, 1);
	if (stream->precise || bpf_perf_prog_read_value(context, &now, sizeof(now)) != 0)
		return context->period;
	u64 weight = scale(now.count - stream->last.count, now.enabled - stream->last.enabled, now.running - stream->last.running);
	stream->last = now;
	if (!stream->throttled) {
		stream->spacing = stream->time ? elapsed : 0;
		return weight;
	}
	// The counter stood still for up to a tick, in which the event is taken to have kept its rate.
	u64 spacing = stream->spacing;
	stream->spacing = 0;
	if (spacing)
		return scale(weight, MIN(elapsed, spacing + tick_ns), spacing);
	// Every sample is throttled, so no period can be timed. Ticks come at whole multiples of their length.
	u64 stood = tick_ns - stream->time % tick_ns;
	if (stood >= elapsed) // the tick was already due, and came at once
		return weight;
	return scale(weight, elapsed, MAX(elapsed - stood, elapsed / MOST_THROTTLING));
}

// Fills in the time, the sampler and the weight, and reports whether a sample is due.
GLOBAL int weigh(struct bpf_perf_event_data *context)
{
	struct draft *draft = draft_in(DRAFT_OF_EVENT);
	if (!draft)
		return false;
	struct sample_header *header = &draft->sample.header;
	struct perf_event *event = READ((struct bpf_perf_event_data_kern *)context, event);
	u64 id = READ(event, id), now = bpf_ktime_get_ns();
	struct stream *stream = bpf_map_lookup_elem(&streams, &id);
	if (!stream)
		return false;
	header->weight = stream->period_ns ? weigh_clock(stream, now - stream->time) : weigh_count(context, stream, now - stream->time);
	header->time = stream->time = now;
	header->sampler = stream->sampler;
	FORGET();
	stream->throttled = READ(event, hw.interrupts) == THROTTLED;
	if (stream->throttled)
		COUNT(throttles, 1);
	FORGET();
	return header->weight != 0;
}
