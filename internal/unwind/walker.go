//go:build linux && (amd64 || arm64)

package unwind

import (
	"math"

	"github.com/otelcol-perf/otelcol-perf/internal/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/process"
)

// The names of code that has no file.
const (
	Anonymous      = "[anonymous]"
	Unknown        = "[unknown]"
	OtherNamespace = "[other pid namespace]"
	vdso           = "[vdso]"
)

const (
	// maxKnownMappings bounds the memo of which module each mapping is.
	maxKnownMappings = 16384
	maxOpenedAhead   = 64
)

// Walker adds samples' frames to one table at a time.
type Walker struct {
	processes *process.Table
	files     *objfile.Files

	table  *aggregate.Table
	kernel uint64
	known  map[*process.Mapping]module
	frames []uint32
}

type module struct {
	index   uint32
	hasFile bool
}

// NewWalker returns a Walker that needs a call of Use before it walks.
func NewWalker(processes *process.Table, files *objfile.Files) *Walker {
	return &Walker{processes: processes, files: files, known: map[*process.Mapping]module{}}
}

// Use directs later frames to an empty table.
func (w *Walker) Use(table *aggregate.Table) {
	w.table = table
	w.kernel = uint64(table.Modules.Index(aggregate.Module{Kind: aggregate.Kernel}))
	clear(w.known)
}

// Walk returns a sample's frames, leaf first, and the name of its program. The
// frames are valid until the next call.
func (w *Walker) Walk(s *bpf.Sample) (frames []uint32, executable string) {
	w.frames = w.frames[:0]
	w.walkKernel(s.Kernel)
	switch {
	case len(s.User) == 0:
		executable = w.processes.Executable(s.PID, s.StartTime)
	case s.PID == 0:
		w.addNamed(OtherNamespace)
	default:
		p := w.processes.Sampled(s.PID, s.TID, process.Image{StartTime: s.StartTime, ExecCount: s.ExecCount}, s.Time)
		w.walkUser(s, p)
		if executable = p.Executable; s.NewProgram {
			w.openAhead(s, p)
		}
	}
	if len(w.frames) == 0 {
		w.addNamed(Unknown)
	}
	return w.frames, executable
}

// callSite moves a return address back into the call, which may be its function's last instruction.
func callSite(stack []uint64, i int) uint64 {
	if i == 0 {
		return stack[0]
	}
	return stack[i] - 1
}

func (w *Walker) walkKernel(stack []uint64) {
	for i := range stack {
		address := callSite(stack, i)
		if m := w.processes.KernelCode(address); m != nil {
			program := w.table.Modules.Index(aggregate.Module{Kind: aggregate.KernelProgram, Name: m.Source.Path})
			w.add(uint64(program), address-m.Start)
		} else {
			w.add(w.kernel, address)
		}
	}
}

func (w *Walker) walkUser(s *bpf.Sample, p *process.Process) {
	var m *process.Mapping
	var in module
	for i := range s.User {
		address := callSite(s.User, i)
		if m == nil || address < m.Start || address >= m.End {
			if m = p.Find(address); m == nil {
				// Code with no frame pointer has left data in that register, and nothing further can be trusted.
				if i == 0 && address != 0 {
					w.addNamed(Unknown)
				}
				return
			}
			in = w.moduleOf(m, s, p)
		}
		if in.hasFile {
			w.add(uint64(in.index), address-m.Start+m.Offset)
		} else {
			w.add(uint64(in.index), 0)
		}
	}
}

func (w *Walker) moduleOf(m *process.Mapping, s *bpf.Sample, p *process.Process) module {
	if known, ok := w.known[m]; ok {
		return known
	}
	found := aggregate.Module{Kind: aggregate.UserFile, Name: m.Source.Path}
	var err error
	switch {
	case m.Source.Inode != 0:
		found.File, err = w.open(m, s, p)
	case m.Source.Path != vdso:
		found = aggregate.Module{Kind: aggregate.UserOther, Name: Anonymous}
	case m.Start > math.MaxUint32: // a 32-bit process has a vDSO of its own kind
		found.File, err = objfile.VDSO()
	}
	index := w.table.Modules.Index(found)
	if err != nil {
		w.table.Unopened[index] = err
	}
	if len(w.known) >= maxKnownMappings {
		clear(w.known)
	}
	w.known[m] = module{index: index, hasFile: found.Kind == aggregate.UserFile}
	return w.known[m]
}

// openAhead holds a young process's files while they can still be reached.
func (w *Walker) openAhead(s *bpf.Sample, p *process.Process) {
	mappings := p.Mappings()
	for _, m := range mappings[:min(len(mappings), maxOpenedAhead)] {
		if m.Source.Inode != 0 {
			_, _ = w.open(m, s, p) // a failure matters only once a sample is in the file
		}
	}
}

func (w *Walker) open(m *process.Mapping, s *bpf.Sample, p *process.Process) (*objfile.File, error) {
	return w.files.Open(objfile.Mapped{
		Source: m.Source, Start: m.Start, End: m.End, Time: m.Time, Scope: s.PolicyKey, Owner: p,
		PIDs: [5]uint32{s.TID, s.PID, p.Ancestors[0], p.Ancestors[1], p.Ancestors[2]},
	})
}

func (w *Walker) addNamed(name string) {
	w.add(uint64(w.table.Modules.Index(aggregate.Module{Kind: aggregate.UserOther, Name: name})), 0)
}

func (w *Walker) add(module, address uint64) {
	w.frames = append(w.frames, w.table.Frames.Index(aggregate.Frame{Module: module, Address: address}))
}
