package mesos

import (
	"context"
	"strconv"
)

// MaxFigure is above any real figure. The kernel spells "no limit" as a number beyond it.
const MaxFigure = 1 << 62

// Figure is a number that an agent may leave out.
type Figure struct {
	Value float64
	Known bool

	malformed bool
}

// UnmarshalJSON implements json.Unmarshaler.
func (f *Figure) UnmarshalJSON(data []byte) error {
	*f = Figure{}
	switch value, err := strconv.ParseFloat(string(data), 64); {
	case string(data) == "null" || string(data) == `"Infinity"` || value > MaxFigure:
	case err != nil || value < 0:
		f.malformed = true
	default:
		f.Value, f.Known = value, true
	}
	return nil
}

// Statistics is what an executor's container has used, with all its tasks. Times are in seconds.
type Statistics struct {
	CPULimit         Figure `json:"cpus_limit"`
	CPUUser          Figure `json:"cpus_user_time_secs"`
	CPUSystem        Figure `json:"cpus_system_time_secs"`
	CPUPeriods       Figure `json:"cpus_nr_periods"`
	ThrottledPeriods Figure `json:"cpus_nr_throttled"`
	ThrottledTime    Figure `json:"cpus_throttled_time_secs"`
	MemoryLimit      Figure `json:"mem_limit_bytes"`
	MemoryRSS        Figure `json:"mem_rss_bytes"`
	MemoryTotal      Figure `json:"mem_total_bytes"`
	MemorySwap       Figure `json:"mem_swap_bytes"`
	Threads          Figure `json:"threads"`
	Perf             Window `json:"perf"`
}

func (s *Statistics) malformed() bool {
	for _, f := range [...]Figure{
		s.CPULimit, s.CPUUser, s.CPUSystem, s.CPUPeriods, s.ThrottledPeriods, s.ThrottledTime,
		s.MemoryLimit, s.MemoryRSS, s.MemoryTotal, s.MemorySwap, s.Threads,
	} {
		if f.malformed {
			return true
		}
	}
	return s.Perf.malformed
}

// Usage is an agent's statistics.
type Usage struct {
	Executors map[Key]*Statistics
	Faults    Faults
}

// Usage asks an agent. Its route is the only one for statistics that every version has.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	const route = "/monitor/statistics"
	var reply list[usageJSON]
	if err := c.get(ctx, route, maxStatisticsBytes, &reply); err != nil {
		return Usage{}, err
	} else if !reply.present {
		return Usage{}, notMesos(route)
	}
	u := Usage{Executors: make(map[Key]*Statistics, len(reply.items)), Faults: reply.faults}
	for i := range reply.items {
		entry := &reply.items[i]
		switch key := (Key{entry.Framework, entry.Executor}); {
		case !validID(key.Framework):
			u.Faults.add("executor %q: no usable framework id", key.Executor)
		case u.Executors[key] != nil:
			u.Faults.add("executor %q: listed twice", key.Executor)
		default:
			if u.Executors[key] = &entry.Statistics; entry.Statistics.malformed() {
				u.Faults.add("executor %q: a statistic is negative or not a number", key.Executor)
			}
		}
	}
	return u, nil
}

type usageJSON struct {
	Framework  string     `json:"framework_id"`
	Executor   string     `json:"executor_id"`
	Statistics Statistics `json:"statistics"`
}

func (u usageJSON) identify() (kind, id string) { return "executor", u.Executor }
