//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"
	"os"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
)

// ExitRingBytes is the kernel memory that Exits holds. It has room for over 1,300 unread kills.
const ExitRingBytes = 256 << 10

// Emptied is a cgroup that no longer holds a task.
type Emptied struct {
	ID cgroup.ID
	// IsLeaf is set if it had no cgroup below it, so that the task was its own.
	IsLeaf bool
}

// ExitReports is what has happened since the last Read.
type ExitReports struct {
	// OOMKills has each victim's cgroups.
	OOMKills [][]cgroup.ID
	// Emptied has the cgroups whose last task has left, counting those below them.
	Emptied []Emptied
	// These count the reports that found no room.
	LostKills, LostEmptied uint64
}

// Exits reports OOM kills and emptied cgroups as they happen. Only Follow may run alongside another method.
type Exits struct {
	objects exitsObjects
	ring    *ring
	// readable is the ring's descriptor in the runtime's poller.
	readable *os.File
	lost     exitsLosses
	closers  closers
}

// WatchExits loads the programs and attaches them.
func WatchExits(mounts cgroup.Mounts, population *PopulationHook) (_ *Exits, err error) {
	spec, err := loadExits()
	if err != nil {
		return nil, err
	}
	spec.Maps["reports"].MaxEntries = ExitRingBytes
	if err := configureMembership(spec, mounts); err != nil {
		return nil, err
	}
	e := &Exits{}
	if err := load(spec, &e.objects); err != nil {
		return nil, err
	}
	e.closers = closers{&e.objects}
	defer func() {
		if err != nil {
			e.Close()
		}
	}()
	if e.ring, err = mapRing(e.objects.Reports); err != nil {
		return nil, fmt.Errorf("cannot map the ring of exits: %w", err)
	}
	e.closers = append(e.closers, e.ring)
	if e.readable, err = pollable(e.objects.Reports); err != nil {
		return nil, fmt.Errorf("cannot poll the ring of exits: %w", err)
	}
	e.closers = append(e.closers, e.readable)
	if err := e.closers.attach(map[string]*ebpf.Program{"signal_generate": e.objects.SignalSent, "mark_victim": e.objects.VictimMarked}); err != nil {
		return nil, err
	}
	if err := e.closers.hook(population, e.objects.CgroupEmptied); err != nil {
		return nil, err
	}
	return e, nil
}

func pollable(m *ebpf.Map) (*os.File, error) {
	if err := unix.SetNonblock(m.FD(), true); err != nil {
		return nil, err
	}
	fd, err := unix.FcntlInt(uintptr(m.FD()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "ring"), nil
}

// Follow calls ready at once and then whenever there may be new reports, until StopFollowing. Each call must Read.
func (e *Exits) Follow(ready func()) {
	conn, err := e.readable.SyscallConn()
	if err != nil {
		return // it has been stopped already
	}
	_ = conn.Read(func(uintptr) bool { // it ends with an error once the file is closed
		ready()
		return false
	})
}

// StopFollowing ends Follow. Reports can still be read.
func (e *Exits) StopFollowing() { _ = e.readable.Close() }

// Read returns the reports that have not been read.
func (e *Exits) Read() (reports ExitReports) {
	for record := e.ring.next(); record != nil; record = e.ring.next() {
		if len(record) < int(unsafe.Sizeof(exitsOomKill{})) {
			emptied := (*exitsEmptied)(unsafe.Pointer(&record[0]))
			reports.Emptied = append(reports.Emptied, Emptied{cgroup.ID(emptied.Id), emptied.IsLeaf != 0})
			continue
		}
		kill := (*exitsOomKill)(unsafe.Pointer(&record[0]))
		ids := make([]cgroup.ID, kill.CgroupCount)
		for i := range ids {
			ids[i] = cgroup.ID(kill.Cgroups[i])
		}
		reports.OOMKills = append(reports.OOMKills, ids)
	}

	var lost exitsLosses
	if e.objects.Lost.Get(&lost) == nil { // otherwise the next Read reports them
		reports.LostKills, reports.LostEmptied = lost.Kills-e.lost.Kills, lost.Emptied-e.lost.Emptied
		e.lost = lost
	}
	return reports
}

// Close detaches and unloads everything.
func (e *Exits) Close() { e.closers.close() }
