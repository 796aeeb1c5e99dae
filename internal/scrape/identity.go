package scrape

import (
	"maps"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/join"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// identify returns the attributes of an answer's resource, with those that tie it to the
// perf receiver's target, and whether that receiver samples the target's CPU time.
func (j *job) identify(m *message, a *answer) (attributes map[string]string, sampled bool) {
	own := j.target.Attributes
	var w join.Workload
	if j.target.InPod || a.local.IsValid() && join.Names(own) {
		w = j.tracker.Named(own)
	} else {
		w = j.tracker.Answering(a.local, m.layout())
	}
	attributes = maps.Clone(own)
	for key, value := range w.Attributes {
		if own[key] == "" || key == target.HostName && !j.target.OwnHost {
			attributes[key] = value
		}
	}
	return attributes, w.SamplesCPU
}

// layout needs the addresses as the target sent them. pprof puts the program's own mapping first.
func (m *message) layout() (l join.Layout) {
	for _, mapping := range m.tables.MappingTable().All() {
		switch file := m.tables.Text(mapping.FilenameStrindex()); {
		case file == join.VDSO:
			l.VDSO = mapping.MemoryStart()
		case l.Program == "" && file != "":
			l.Program, l.Code = file, mapping.MemoryStart()
		}
	}
	return l
}
