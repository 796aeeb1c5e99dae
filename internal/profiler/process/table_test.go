package process

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/fetch"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

const text = 0x400000

// machine has one mapping for each live process, and a clock that every step moves.
type machine struct {
	*Table
	live map[uint32]string
	time uint64
}

func newMachine(limit int) *machine {
	m := &machine{live: map[uint32]string{}, time: uint64(time.Hour)}
	m.Table = NewTable(m, limit)
	m.gap()
	return m
}

func (m *machine) tick() uint64 { m.time++; return m.time }

func (m *machine) Snapshot(_ *fetch.Fetcher, pid, _ uint32) (Snapshot, error) {
	if !m.Exists(pid) {
		return Snapshot{}, errors.New("gone")
	} else if m.live[pid] == "too long" {
		return Snapshot{}, errTooLong
	}
	mapping := &Mapping{Start: text, End: 2 * text, Source: objfile.Source{Inode: 1, Path: m.live[pid]}}
	return Snapshot{Time: m.tick(), Executable: m.live[pid], Mappings: []*Mapping{mapping}}, nil
}

func (m *machine) Exists(pid uint32) bool { return m.live[pid] != "" }

func (m *machine) apply(r perf.Record) { r.Time = m.tick(); m.Apply(&r) }
func (m *machine) gap()                { m.apply(perf.Record{Kind: perf.Gap, Until: m.time + 2}); m.tick() }
func (m *machine) fork(parent, pid uint32) {
	m.apply(perf.Record{Kind: perf.Fork, PID: pid, Parent: parent})
}

func (m *machine) load(pid uint32, address uint64, path string) {
	m.apply(perf.Record{Kind: perf.Map, PID: pid, Start: address, Length: text, Inode: 1, Name: path})
}

func (m *machine) exec(pid uint32, program string) {
	m.apply(perf.Record{Kind: perf.Exec, PID: pid})
	m.load(pid, text, program)
}

func (m *machine) pass(d time.Duration) { m.time += uint64(d); m.Expire(m.time) }

// at is the file at an address when a process is sampled.
func (m *machine) at(pid, execs uint32, address uint64) string {
	view := m.Sampled(pid, Image{StartTime: 1, ExecCount: execs}, m.tick())
	return m.in(&view, address)
}

func (m *machine) in(view *View, address uint64) string {
	m.Complete(view, view.Process.PID, nil)
	if mapping := view.Find(address); mapping != nil {
		return mapping.Source.Path
	}
	return ""
}

func TestAProcessBornSinceTheStartIsKnownWithoutProc(t *testing.T) {
	m := newMachine(1 << 20)
	m.fork(1, 2)
	m.exec(2, "/bin/server")
	m.fork(2, 3)
	m.load(3, 4*text, "/lib/plugin.so")
	m.apply(perf.Record{Kind: perf.Exit, PID: 3})

	assert.Equal(t, "/bin/server", m.at(3, 1, text))
	assert.Equal(t, "/lib/plugin.so", m.at(3, 1, 4*text))
	assert.Empty(t, m.at(2, 1, 4*text), "a child's mapping is not its parent's")
	assert.Equal(t, "server", m.Executable(3, 1))
	assert.Zero(t, m.Stats().Reads)
}

func TestAForkThatIsGoneTakesItsMappingsFromItsParent(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "shell"
	m.fork(1, 2)
	m.fork(2, 3)
	m.load(3, 4*text, "own")
	assert.Equal(t, "shell", m.at(3, 1, text))
	assert.Equal(t, "own", m.at(3, 1, 4*text))

	m.live[5] = "later"
	m.fork(5, 6)
	m.exec(5, "later")
	assert.Empty(t, m.at(6, 1, text), "the parent runs another program by now")
}

func TestLostRecordsNeverLendAnotherProgramsMappings(t *testing.T) {
	m := newMachine(1 << 20)
	for pid := range uint32(4) {
		m.exec(pid+1, "old")
	}
	m.at(1, 1, text)
	m.at(2, 1, text)
	m.gap()
	m.live[4] = "new"

	assert.Equal(t, "old", m.at(1, 1, text), "its samples show that it runs the same program")
	assert.Empty(t, m.at(2, 2, text), "its samples show an exec")
	assert.Empty(t, m.at(3, 2, text), "nothing shows that there was none")
	assert.Equal(t, "new", m.at(4, 2, text))
}

func TestAForkTakesNothingFromAnAncestorWhoseExecMayBeLost(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1], m.live[2] = "new", "old"
	m.fork(1, 2)
	m.gap()
	m.fork(2, 3)
	assert.Equal(t, "old", m.at(3, 1, text))
}

func TestProcIsNotReadAgainAndAgain(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "large"
	for range 100 {
		assert.Equal(t, "large", m.at(1, 1, text))
		assert.Empty(t, m.at(1, 1, 1))
		m.pass(time.Second)
	}
	assert.EqualValues(t, 1, m.Stats().Reads)
	for range 100 {
		m.gap()
		assert.Equal(t, "large", m.at(1, 1, text))
		m.pass(time.Second)
	}
	assert.EqualValues(t, 11, m.Stats().Reads, "once in ten seconds while records are being lost")
}

func TestAProcessThatGoesOnMappingIsReadAtOnceOnlyWhileThatIsCheap(t *testing.T) {
	for program, reads := range map[string]int{"small": 100, "too long": 1, strings.Repeat("x", 1<<20): 1} {
		m := newMachine(1 << 20)
		m.live[1] = program
		for range 100 {
			m.gap()
			m.Loading(1)
			m.at(1, 1, text)
		}
		assert.EqualValues(t, reads, m.Stats().Reads)
		assert.Equal(t, reads == 1, m.Stats().Dropped == 1)
	}
}

func TestEndedProcessesAreForgottenEvenIfTheirExitWasLost(t *testing.T) {
	m := newMachine(1 << 20)
	m.pass(time.Minute)
	m.live[1] = "threads"
	m.exec(1, "threads")
	m.apply(perf.Record{Kind: perf.NewThread, PID: 1})
	m.fork(1, 2)
	m.fork(1, 3)
	m.apply(perf.Record{Kind: perf.Exit, PID: 1})
	m.apply(perf.Record{Kind: perf.Exit, PID: 2})
	m.pass(time.Minute)
	assert.Len(t, m.processes, 2)

	delete(m.live, 1)
	m.gap()
	m.pass(time.Minute)
	m.pass(time.Minute)
	assert.Empty(t, m.processes)
	assert.Empty(t, m.exited)
	assert.Zero(t, m.Bytes())
}

func TestMappingsReadForAForkAreNotLentToItsParentsNextProgram(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "shell"
	m.fork(1, 2)
	assert.Equal(t, "shell", m.at(2, 1, text))
	m.live[1] = "server"
	m.gap()
	assert.Contains(t, []string{"", "server"}, m.at(1, 2, text))
}

func TestATinyTableStaysInBoundsAndIsNeverWrong(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(500, 4000).Draw(t, "bytes")
		m := newMachine(limit)
		m.live[1] = "init"
		execs := map[uint32]uint32{1: 1}
		var images uint32 = 1
		pid := rapid.Uint32Range(1, 6)
		t.Repeat(map[string]func(*rapid.T){
			"fork": func(t *rapid.T) {
				if parent, child := pid.Draw(t, "parent"), pid.Draw(t, "child"); m.Exists(parent) && !m.Exists(child) {
					images++
					m.live[child], execs[child] = m.live[parent], images
					m.fork(parent, child)
				}
			},
			"exec": func(t *rapid.T) {
				if p := pid.Draw(t, "pid"); m.Exists(p) {
					images++
					m.live[p], execs[p] = string(rune('a'+images)), images
					if rapid.Bool().Draw(t, "lost") {
						m.gap()
					} else {
						m.exec(p, m.live[p])
					}
				}
			},
			"exit": func(t *rapid.T) {
				if p := pid.Draw(t, "pid"); p != 1 && m.Exists(p) {
					if rapid.Bool().Draw(t, "sampled just before") {
						want := m.live[p]
						delete(m.live, p)
						require.Contains(t, []string{"", want}, m.at(p, execs[p], text))
					}
					delete(m.live, p)
					m.apply(perf.Record{Kind: perf.Exit, PID: p})
				}
			},
			"sample": func(t *rapid.T) {
				if p := pid.Draw(t, "pid"); m.Exists(p) {
					require.Contains(t, []string{"", m.live[p]}, m.at(p, execs[p], text))
				}
			},
			"wait": func(t *rapid.T) { m.pass(time.Duration(rapid.IntRange(1, 20).Draw(t, "seconds")) * time.Second) },
			"": func(t *rapid.T) {
				spaces, held := map[*space]bool{}, 0
				for _, p := range m.processes {
					if !spaces[p.space] {
						spaces[p.space], held = true, held+bytesOf(p.space.mappings...)
					}
				}
				require.Equal(t, held, m.mapped)
				require.LessOrEqual(t, m.Bytes(), limit)
			},
		})
	})
}

func TestAProcessWithManyLongPathsCrowdsOutNoOther(t *testing.T) {
	m := newMachine(1 << 20)
	m.exec(1, "modest")
	m.at(1, 1, text)
	m.exec(2, "greedy")
	for i := range uint64(10000) {
		m.load(2, (i+2)*text, strings.Repeat("x", 4000))
		require.LessOrEqual(t, m.Bytes(), 1<<20)
	}
	m.load(1, 2*text, "plugin")
	assert.Equal(t, []string{"modest", "plugin"}, []string{m.at(1, 1, text), m.at(1, 1, 2*text)})
	assert.Positive(t, m.Stats().Dropped)
}

func TestTheExecOfASetuidProgramIsNoExit(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "sudo"
	m.apply(perf.Record{Kind: perf.Exec, PID: 1})
	m.apply(perf.Record{Kind: perf.Exit, PID: 1})
	m.load(1, text, "sudo")
	m.pass(time.Minute)
	assert.Equal(t, "sudo", m.at(1, 1, text))
	assert.Zero(t, m.Stats().Reads)
}

func TestKernelCodeIsKnownWhileItIsLoaded(t *testing.T) {
	m := newMachine(1 << 20)
	m.apply(perf.Record{Kind: perf.KernelCodeAdded, Start: 100, Length: 10, Name: "bpf_prog_a"})
	assert.Equal(t, "bpf_prog_a", m.KernelCode(109).Source.Path)
	assert.Nil(t, m.KernelCode(110))
	m.apply(perf.Record{Kind: perf.KernelCodeRemoved, Start: 100, Length: 10})
	assert.Nil(t, m.KernelCode(100))
}

func TestAFrozenViewKeepsTheMappingsOfItsSample(t *testing.T) {
	m := newMachine(1 << 20)
	m.exec(1, "first")
	view := m.Sampled(1, Image{StartTime: 1}, m.tick())
	view.Freeze()
	m.load(1, text, "plugin")
	assert.Equal(t, "first", m.in(&view, text))
	m.exec(1, "second")
	assert.Equal(t, "first", m.in(&view, text))
}

func TestSamplesThatWaitForOneReadAllGetItsMappings(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "old"
	first, second := m.Sampled(1, Image{StartTime: 1}, m.tick()), m.Sampled(1, Image{StartTime: 1}, m.tick())
	assert.Equal(t, "old", m.in(&first, text))
	m.live[1] = "new"
	m.exec(1, "new")
	assert.Equal(t, "old", m.in(&second, text))
	assert.EqualValues(t, 1, m.Stats().Reads)
}

func TestAProcessThatExecsWhileItsSampleWaitsLendsItNothing(t *testing.T) {
	m := newMachine(1 << 20)
	view := m.Sampled(1, Image{StartTime: 1}, m.tick())
	m.live[1] = "new"
	m.exec(1, "new")
	assert.Empty(t, m.in(&view, text))
}

func TestCodeThatIsMappedDuringAReadIsKept(t *testing.T) {
	m := newMachine(1 << 20)
	m.live[1] = "server"
	view := m.Sampled(1, Image{StartTime: 1}, m.tick())
	m.Apply(&perf.Record{Kind: perf.Map, Time: m.time + 10, PID: 1, Start: 4 * text, Length: text, Inode: 1, Name: "plugin"})
	assert.Equal(t, []string{"server", "plugin"}, []string{m.in(&view, text), m.at(1, 0, 4*text)})
}

func TestASampleThatHasWaitedSurveysOnlyWhatItsViewHas(t *testing.T) {
	m := newMachine(1 << 20)
	m.exec(1, "program")
	early := m.Sampled(1, Image{StartTime: 1}, m.tick())
	early.Freeze()
	m.load(1, 4*text, "runtime.so")
	early.NoteSurveyed()
	assert.False(t, early.Process.Surveyed)

	late := m.Sampled(1, Image{StartTime: 1}, m.tick())
	late.Freeze()
	late.NoteSurveyed()
	assert.True(t, late.Process.Surveyed)

	m.exec(1, "next")
	assert.False(t, late.Process.Surveyed, "its runtimes have been forgotten")
	late.NoteSurveyed()
	assert.True(t, late.Process.Surveyed)
}
