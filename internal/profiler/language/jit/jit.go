//go:build linux && (amd64 || arm64)

// Package jit names generated code from the perf map or jitdump that its process writes.
package jit

import (
	"cmp"
	"strings"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/language"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/unwind"
	"github.com/otelcol-perf/otelcol-perf/internal/support/guard"
)

const (
	// A look at a file is followed by a rest this many times as long, and one that finds none by retryAfter.
	rest, retryAfter = 50, uint64(time.Second)
	// maxIdle is how long the names of a process are kept with no sample in its generated code.
	maxIdle    = uint64(10 * time.Minute)
	evictedFor = uint64(time.Minute)
	// processBytes is one with no names. They may take half of the limit.
	processBytes = 1024
)

// Language is every runtime that describes its code for perf.
type Language struct {
	proc         string
	limit, bytes int
	guard        guard.Guard
	processes    map[uint64]*followed
}

// followed is one process that has run generated code.
type followed struct {
	process *process.Process
	engine  *engine
	file    cursor
	code    index
	// cgroup is its samples' policy key.
	cgroup uint64
	// lack is why the code has no names, or not all.
	lack string
	// These are on the kernel's monotonic clock.
	nextLook, lastSample uint64
	// broken counts up for a stack that ends in generated code, and down for one that gets through.
	broken int
}

// New returns a Language that reaches processes through a /proc, and whose names take up to so many bytes.
func New(proc string, bytes int) *Language {
	return &Language{proc: proc, limit: bytes, guard: guard.Guard{Patience: objfile.CallTimeout}, processes: map[uint64]*followed{}}
}

// isGenerated is true of anonymous memory, also where that has an inode: huge or shared pages, and the memfd through which .NET maps its code twice.
func isGenerated(source objfile.Source, file *objfile.File) bool {
	return file == nil && (source.Inode == 0 && source.Path != "[vdso]" || strings.HasPrefix(source.Path, "/memfd:") ||
		strings.HasPrefix(source.Path, "/anon_hugepage") || strings.HasPrefix(source.Path, "/dev/zero"))
}

// Recognize implements language.Language.
func (l *Language) Recognize(source objfile.Source, file *objfile.File) (language.Program, error) {
	if isGenerated(source, file) {
		return l, nil
	}
	return nil, nil
}

// Read implements language.Program.
func (l *Language) Read(s *language.Stack, _ *process.Mapping) {
	f := l.processes[s.Sample.ProcessKey]
	if f == nil && len(l.processes)*processBytes > l.limit/2 {
		s.Dropped[language.DropJITFile]++
		return
	} else if f == nil {
		f = &followed{process: s.Process, engine: engineOf(s.Process)}
		l.processes[s.Sample.ProcessKey], l.bytes = f, l.bytes+processBytes
	}
	// The time of the last look is after that of every sample that was waiting then, so they all share it.
	f.process, f.cgroup, f.lastSample = s.Process, s.Sample.PolicyKey, s.Sample.Time
	if f.lastSample >= f.nextLook {
		l.look(f, s)
	}
	for i, native := range s.Native {
		if code := s.Code[native.Code]; isGenerated(code.Mapping.Source, code.File) && !f.file.behind {
			if e := f.code.find(native.Address); e != nil {
				*s.Frame(i) = s.Table.Line(e.function, 0)
			}
		}
	}
	f.note(s)
}

func (f *followed) note(s *language.Stack) {
	const convincing = 10
	if last := s.Code[s.Native[len(s.Native)-1].Code]; s.End == unwind.Incomplete && isGenerated(last.Mapping.Source, last.File) {
		f.broken = min(f.broken+1, 2*convincing)
	} else {
		f.broken = max(f.broken-1, 0)
	}
	note := language.Note{Runtime: f.engine.name, Lack: f.lack}
	switch {
	case f.lack == lackNoFile && f.engine == &unknownEngine: // such as a regular expression library
		return
	case f.lack == lackNoFile:
		note.Lack = f.engine.forNames
	case f.lack == "" && f.broken >= convincing:
		note.Lack = f.engine.forCallers
	}
	s.Notes = append(s.Notes, note)
}

// look takes in what the process has written since the last look.
func (l *Language) look(f *followed, s *language.Stack) {
	began, before := perf.Now(), f.code.bytes
	search := newSearch(l.proc, s, f.file)
	got, err := guard.Call(&l.guard, guard.Resource{Group: s.Sample.PolicyKey, Item: s.Sample.ProcessKey}, objfile.CallTimeout, search.read, nil)
	lack := lackOf(err)
	if err == nil {
		if got.restarted {
			f.code = index{}
		}
		f.file = got.cursor
		dropped, damaged := f.take(got, l.limit/2)
		if s.Dropped[language.DropJITEntry] += dropped; got.cut || damaged {
			s.Dropped[language.DropJITFile]++
		}
		if f.file.hopeless {
			lack = lackDamaged
		} else if f.code.thinned {
			lack = lackRoom
		}
	} else if lack != lackGone {
		// Addresses go on being used again, so names that cannot be kept up would turn wrong.
		if f.code, f.file = (index{}), (cursor{}); lack != f.lack && lack != lackNoFile {
			s.Dropped[language.DropJITFile]++
		}
	}
	// A process that has ended keeps its names for the samples that are still to be read.
	if lack != lackGone {
		f.lack = lack
	}
	now := perf.Now()
	if f.nextLook = now + rest*(now-began); err != nil {
		f.nextLook = now + retryAfter
	}
	l.bytes += f.code.bytes - before
	s.Dropped[language.DropJITFile] += l.makeRoom(now)
}

// makeRoom takes the names of some processes, and returns how many those were.
// They wait before their files are read again, or busy ones would evict each other at every sample.
func (l *Language) makeRoom(now uint64) (evicted uint64) {
	for ; l.bytes > l.limit; evicted++ {
		victim := l.victim()
		if victim == nil {
			break
		}
		l.bytes -= victim.code.bytes
		victim.code, victim.file, victim.lack, victim.nextLook = index{}, cursor{}, lackRoom, now+evictedFor
	}
	return evicted
}

// victim returns the process that was sampled longest ago, of the cgroup that holds the most names. So no tenant loses its names to a greedier one.
func (l *Language) victim() (victim *followed) {
	held := map[uint64]int{}
	for _, f := range l.processes {
		held[f.cgroup] += f.code.bytes
	}
	for _, f := range l.processes {
		if f.code.bytes > 0 && (victim == nil || cmp.Or(cmp.Compare(held[victim.cgroup], held[f.cgroup]), cmp.Compare(f.lastSample, victim.lastSample)) < 0) {
			victim = f
		}
	}
	return victim
}

// EndInterval implements language.Language.
func (l *Language) EndInterval() int {
	now := perf.Now()
	for key, f := range l.processes {
		if f.process.Gone() || now-f.lastSample > maxIdle {
			l.bytes -= processBytes + f.code.bytes
			delete(l.processes, key)
		}
	}
	return l.bytes
}
