//go:build linux && (amd64 || arm64)

// Package golang is the Go runtime, in stripped programs too. Its BPF file finds the goroutine's
// stack and copies its pprof labels, and its unwind rules come from the program's pclntab.
package golang

import (
	"go/version"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile/pclntab"
)

// DropLabel counts the labels that are left out or replaced.
const DropLabel language.Drop = "go_label"

// labelSetter stores a goroutine's labels. The linker leaves it out of a program that sets none, which then costs nothing.
const labelSetter = "runtime/pprof.runtime_setProfLabel"

var object = &bpf.Runtime{Object: loadKernel}

// Labels says which pprof labels are read.
type Labels struct {
	Enabled bool
	// Keys are the only ones that are taken, unless there are none.
	Keys []string
}

// Runtime is Go.
type Runtime struct {
	host   language.Host
	labels Labels
	reader labelReader
}

// New returns the runtime.
func New(host language.Host, labels Labels) *Runtime {
	return &Runtime{host: host, labels: labels, reader: labelReader{allowed: labels.Keys}}
}

// Drops implements language.Runtime.
func (*Runtime) Drops() []language.Drop { return []language.Drop{DropLabel} }

// Resident implements language.Resident, since the agent itself is in Go.
func (r *Runtime) Resident() *bpf.Runtime {
	if r.host.SafeMode {
		return nil
	}
	return object
}

// program is a file with Go code. It needs nothing for each process, and so is its own instance.
type program struct {
	runtime  *Runtime
	settings kernelSettings
	// note is on its labels. It is empty if the program sets none, or they are not wanted.
	note language.Note
}

// Recognize implements language.Runtime.
func (r *Runtime) Recognize(_ objfile.Source, file *objfile.File) (language.Program, error) {
	if file == nil || file.WordSize != 8 {
		return nil, nil
	}
	table, err := pclntab.Read(file)
	if table.Bytes() == 0 {
		return nil, err
	}
	p := &program{runtime: r, settings: kernelSettings{GoroutineOffset: goroutineOffset(file.ELF)}}
	if r.labels.Enabled {
		err = p.findLabels(file, &table)
	}
	return p, err
}

func (p *program) findLabels(file *objfile.File, table *pclntab.Table) error {
	release, err := releaseOf(file.ELF)
	if release == "" {
		return err
	}
	f, found, err := table.Find(file.ELF, labelSetter)
	if !found {
		return err
	}
	offset, _ := file.OffsetOf(f.Start)
	code, err := file.Bytes(offset, min(f.End-f.Start, 1024), 1024)
	if version.Compare(release, "go1.21") >= 0 {
		p.settings.LabelsOffset = storedField(file.Machine, code)
	}
	if version.Compare(release, "go1.24") < 0 {
		p.settings.LabelsInMap = 1
	}
	p.note.Runtime = "Go labels"
	if p.runtime.host.SafeMode {
		p.note.Lack = "this kernel can deadlock on reading a process's memory, so none are read"
	} else if p.settings.LabelsOffset == 0 {
		p.note.Lack = "they are read only in programs built with Go 1.21 or later, whose runtime stores them in the usual way"
	}
	return err
}

// Kernel implements language.Sampled.
func (p *program) Kernel() (*bpf.Runtime, bpf.Settings) {
	return p.runtime.Resident(), bpf.SettingsOf(p.settings)
}

// Attach implements language.Program.
func (p *program) Attach(uint64) language.Instance { return p }

// Extend implements language.Instance.
func (p *program) Extend(s *language.Stack, record language.Record) {
	head, rest := bpf.Split[kernelHead](record.Words)
	if head != nil || p.note.Lack != "" {
		s.Notes = append(s.Notes, p.note)
	}
	if head == nil {
		return
	}
	var dropped int
	s.Labels, dropped = p.runtime.labelsOf(s, bpf.Items[kernelLabel](rest))
	s.Drop(DropLabel, dropped+int(head.Missing))
}

// labelsOf keeps each tenant's sets of the interval in the cache.
func (r *Runtime) labelsOf(s *language.Stack, raw []kernelLabel) (labels *aggregate.Labels, dropped int) {
	key := cache.Key{Part: cache.Languages, Kind: "Go labels", Owner: s.Tenant()}
	sets, _ := r.host.Cache.Get(s.Tenant(), key).(*labelSets)
	if sets == nil || sets.interval < s.Interval {
		sets = newLabelSets(s.Interval, r.host.Cache.Limit()/labelShare)
	}
	before := sets.bytes
	labels, dropped = r.reader.read(sets, raw)
	if sets.bytes != before {
		r.host.Cache.Put(s.Tenant(), key, sets)
	}
	return labels, dropped
}
