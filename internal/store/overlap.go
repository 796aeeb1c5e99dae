package store

import (
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store/presence"
)

// workload is what the perf receiver and the scraper both know of a program. Unknown parts are empty.
type workload struct {
	host, container, cgroup string
	// anywhere stands for all that perf samples.
	anywhere bool
}

// cpuOverlap keeps a CPU second from counting twice, where a selection has both the
// perf receiver's profiles of a workload and the program's own. A first scan finds
// such workloads, a second learns when perf sampled them, and a third leaves out
// the scraped profiles of those times. Most selections need only the first.
type cpuOverlap struct {
	// sampled and scraped have the workloads that the first scan counted.
	sampled, scraped map[workload]bool
	// found is set once they have one in common. The first scan's sums are then of no use.
	found bool
	// times has those that are in both, and surveying is set during the second scan.
	times     map[workload]*presence.Source
	surveying bool
}

// scrapedWorkload returns the most exact name that a series has, or false if it is not a program's own CPU profile.
func scrapedWorkload(s *series) (workload, bool) {
	if s.scope != otlpprofile.ScopeScrape && s.value(otlpprofile.KeyName) != "cpu" {
		return workload{}, false
	}
	if container := s.value(keyContainer); container != "" {
		return workload{host: s.value(keyHost), container: container}, true
	}
	if s.has(otlpprofile.KeyAlsoSampled) && !s.has(keyCgroup) {
		return workload{anywhere: true}, true // It is behind a proxy, whose address is no host's name.
	}
	return workload{host: s.value(keyHost), cgroup: s.value(keyCgroup)}, true
}

// sampledWorkloads returns every name by which the scraper may know the workload of a series of the perf receiver.
func sampledWorkloads(s *series) []workload {
	if _, scraped := scrapedWorkload(s); scraped || s.scope != otlpprofile.ScopePerf && !s.has(keyCgroup) {
		return nil
	}
	host := s.value(keyHost)
	return []workload{{anywhere: true}, {host: host}, {host: host, container: s.value(keyContainer)}, {host: host, cgroup: s.value(keyCgroup)}}
}

// noteCounted takes a series of CPU time that has a part in the result.
func (o *cpuOverlap) noteCounted(s *series) {
	if o.times != nil {
		return
	}
	if o.sampled == nil {
		o.sampled, o.scraped = map[workload]bool{}, map[workload]bool{}
	}
	if w, ok := scrapedWorkload(s); ok {
		o.scraped[w] = true
		o.found = o.found || o.sampled[w]
	}
	for _, w := range sampledWorkloads(s) {
		o.sampled[w] = true
		o.found = o.found || o.scraped[w]
	}
}

// survey notes the time of a profile that may match.
func (o *cpuOverlap) survey(s *series, rec record) {
	for _, w := range sampledWorkloads(s) {
		if times := o.times[w]; times != nil && rec.total != 0 {
			times.AddProfile(rec.start, rec.end())
		}
	}
}

// sampledTimes returns when the perf receiver sampled the workload of a scraped series.
func (o *cpuOverlap) sampledTimes(s *series) presence.Spans {
	if w, ok := scrapedWorkload(s); ok && !o.surveying && o.times[w] != nil {
		return o.times[w].Spans
	}
	return nil
}

// next returns the state for another scan, if one is needed.
func (o *cpuOverlap) next() (next cpuOverlap, needed bool) {
	if o.times != nil {
		for _, times := range o.times {
			times.Settle()
		}
		return cpuOverlap{times: o.times}, o.surveying
	}
	for w := range o.scraped {
		if o.sampled[w] {
			if next.times == nil {
				next = cpuOverlap{times: map[workload]*presence.Source{}, surveying: true}
			}
			next.times[w] = new(presence.Source)
		}
	}
	return next, next.surveying
}

// isSampledToo reports whether the perf receiver has the CPU time of a scraped profile. A mere touch at an edge does not count.
func (s *seriesState) isSampledToo(rec record) bool {
	return s.sampledTimes.Within(rec.start, rec.end()) > rec.duration/10
}
