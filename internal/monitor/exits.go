//go:build linux && (amd64 || arm64)

package monitor

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/watch"
)

// These limits are for the time between two collections.
const (
	maxTargetsWithKills                    = 4096
	maxEmptiedTargets, maxReadingsOfTarget = 1024, 8
)

// exitLog is what has happened to targets' tasks since the last collection.
type exitLog struct {
	since   time.Time
	kills   map[*target.Target]uint64
	emptied map[*target.Target]*lastReading

	lostKills, lostReadings uint64
}

// lastReading is a target's statistics from when its last task left. It has none if the cgroup was removed first.
type lastReading struct {
	stats cgstat.Stats
	times int
}

func newExitLog() exitLog {
	return exitLog{since: time.Now(), kills: map[*target.Target]uint64{}, emptied: map[*target.Target]*lastReading{}}
}

// exitWatcher records what would be gone by the next collection: it counts OOM kills, and reads a target's
// statistics as soon as it is empty. It is safe for concurrent use.
type exitWatcher struct {
	watcher  *watch.Watcher
	sourceOf func(*target.Target) *cgstat.Source
	stop     chan struct{}
	running  sync.WaitGroup

	mu     sync.Mutex
	reader cgstat.Reader
	log    exitLog
}

func watchExits(options Options, sourceOf func(*target.Target) *cgstat.Source) *exitWatcher {
	w := &exitWatcher{
		watcher: options.Watcher, sourceOf: sourceOf, stop: make(chan struct{}), log: newExitLog(),
		reader: cgstat.Reader{Root: options.Root, Mounts: options.Watcher.Discovery().Mounts(), SkipLevels: true},
	}
	w.running.Go(w.run)
	return w
}

func (w *exitWatcher) run() {
	for {
		select {
		case <-w.watcher.Exited():
			w.mu.Lock()
			w.drain()
			w.mu.Unlock()
		case <-w.stop:
			return
		}
	}
}

func (w *exitWatcher) close() {
	close(w.stop)
	w.running.Wait()
}

// take returns the log, and starts a new one.
func (w *exitWatcher) take() exitLog {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	log := w.log
	w.log = newExitLog()
	return log
}

// pendingKills is how many of a target's kills the next take would return.
func (w *exitWatcher) pendingKills(t *target.Target) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	return w.log.kills[t]
}

func (w *exitWatcher) drain() {
	exits := w.watcher.TakeExits()
	w.log.lostKills += exits.LostKills
	w.log.lostReadings += exits.LostEmptied
	read := map[*target.Target]bool{}
	for _, c := range exits.Emptied {
		// A slice or a pod empties along with the cgroups inside it, and has no series.
		if !read[c.Target] && (c.Target.Active() || !c.ID.IsV2()) {
			read[c.Target] = w.readEmptied(c.Target, c.ID)
		}
	}
	for t, kills := range exits.Kills {
		if w.log.kills[t] == 0 && len(w.log.kills) >= maxTargetsWithKills {
			w.log.lostKills += kills
		} else {
			w.log.kills[t] += kills
		}
	}
}

// readEmptied reports whether it has read the target. It does not if the emptied cgroup is only a part of it.
func (w *exitWatcher) readEmptied(t *target.Target, emptied cgroup.ID) bool {
	if t.InV2() && !emptied.IsV2() {
		return false
	}
	// Ids grow, so a lower one is the parent of the emptied cgroup, and a higher one has taken its place.
	current, exists := w.cgroupAt(t.Path(), emptied.Hierarchy())
	if exists && current < emptied {
		return false
	}
	reading := w.log.emptied[t]
	if reading == nil {
		// A flood of brief cgroups must not cost an older target its reading.
		if len(w.log.emptied) >= maxEmptiedTargets && t.Found().After(w.log.since) {
			w.log.lostReadings++
			return true
		}
		reading = &lastReading{}
		w.log.emptied[t] = reading
	}
	reading.stats = cgstat.Stats{}
	if current != emptied {
		return false
	}
	reading.times++
	if reading.times > maxReadingsOfTarget {
		w.log.lostReadings++
		return true
	}
	stats := w.reader.Read(w.sourceOf(t))
	w.reader.End()
	if current, exists := w.cgroupAt(t.Path(), emptied.Hierarchy()); !exists || current == emptied {
		reading.stats = stats
	}
	return true
}

func (w *exitWatcher) cgroupAt(cgroupPath string, hierarchy uint16) (id cgroup.ID, exists bool) {
	for _, h := range w.reader.Mounts.All() {
		var st unix.Stat_t
		if h.Number == hierarchy && unix.Stat(h.Dir+cgroupPath, &st) == nil {
			return cgroup.NewID(hierarchy, st.Ino), true
		}
	}
	return 0, false
}
