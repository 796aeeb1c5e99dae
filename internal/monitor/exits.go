//go:build linux && (amd64 || arm64)

package monitor

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"github.com/otelcol-perf/otelcol-perf/internal/bpf"
	"github.com/otelcol-perf/otelcol-perf/internal/monitor/cgstat"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/cgroup"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/target"
)

// These limits are for the time between two collections.
const (
	maxTargetsWithKills, maxUnresolvedKills = 4096, 1024
	maxEmptiedTargets, maxReadingsOfTarget  = 1024, 8
)

// Past this many wake-ups a second, reports wait and are read together. Otherwise a tenant that
// empties a cgroup in a loop would decide how much CPU time the agent uses.
const maxWakeups, wakeupBurst = 100, 200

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
// statistics as soon as it is empty. It is safe for concurrent use. One that is nil records nothing.
type exitWatcher struct {
	discovery *target.Discovery
	// catchUp brings discovery up to date.
	catchUp  func()
	sourceOf func(*target.Target) *cgstat.Source
	running  sync.WaitGroup

	mu     sync.Mutex
	exits  *bpf.Exits
	reader cgstat.Reader
	log    exitLog
	// unresolved has the kills in cgroups that discovery has yet to hear of.
	unresolved [][]cgroup.ID
}

func watchExits(options Options, sourceOf func(*target.Target) *cgstat.Source) (*exitWatcher, error) {
	mounts := options.Discovery.Mounts()
	exits, err := bpf.WatchExits(mounts, options.Pool.Population())
	if err != nil {
		return nil, err
	}
	w := &exitWatcher{
		discovery: options.Discovery, catchUp: options.Pool.CatchUp, sourceOf: sourceOf,
		exits: exits, reader: cgstat.Reader{Root: options.Root, Mounts: mounts, SkipLevels: true}, log: newExitLog(),
	}
	w.running.Go(func() {
		wakeups := rate.NewLimiter(maxWakeups, wakeupBurst)
		exits.Follow(func() {
			time.Sleep(wakeups.Reserve().Delay())
			w.mu.Lock()
			defer w.mu.Unlock()
			w.drain()
		})
	})
	return w, nil
}

func (w *exitWatcher) close() {
	if w != nil {
		w.exits.StopFollowing()
		w.running.Wait()
		w.exits.Close()
	}
}

// take returns the log, and starts a new one.
func (w *exitWatcher) take() exitLog {
	if w == nil {
		return exitLog{}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drain()
	for _, ids := range w.unresolved {
		if c, _ := w.discovery.Resolve(ids); c != nil {
			w.countKill(c.Target)
		} else if w.discovery.Mounts().IsWhole() { // otherwise the victim was outside the mounted tree
			w.log.lostKills++
		}
	}
	log := w.log
	w.log, w.unresolved = newExitLog(), nil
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
	reports := w.exits.Read()
	w.log.lostKills += reports.LostKills
	w.log.lostReadings += reports.LostEmptied
	catchUp := sync.OnceFunc(w.catchUp)

	// These come first, since they race with the cgroups' removal.
	read, seen := map[*target.Target]bool{}, map[bpf.Emptied]bool{}
	for _, emptied := range reports.Emptied {
		if seen[emptied] {
			continue
		}
		seen[emptied] = true
		id := emptied.ID
		if w.discovery.Lookup(id) == nil {
			catchUp()
		}
		c := w.discovery.Lookup(id)
		if c == nil || c.Target == nil {
			continue
		}
		// A job that was too short to be sampled is a target too. On v1, one cgroup does not say whose its task was.
		if emptied.IsLeaf && id.IsV2() {
			w.discovery.Resolve([]cgroup.ID{id})
		}
		// A slice or a pod empties along with the cgroups inside it, and has no series.
		if !read[c.Target] && (c.Target.Active() || !id.IsV2()) {
			read[c.Target] = w.readEmptied(c.Target, id)
		}
	}

	w.unresolved = slices.DeleteFunc(append(w.unresolved, reports.OOMKills...), func(ids []cgroup.ID) bool {
		catchUp()
		c, allKnown := w.discovery.Resolve(ids)
		if allKnown {
			w.countKill(c.Target)
		}
		return allKnown
	})
	if extra := len(w.unresolved) - maxUnresolvedKills; extra > 0 {
		w.unresolved = slices.Delete(w.unresolved, 0, extra)
		w.log.lostKills += uint64(extra)
	}
}

func (w *exitWatcher) countKill(t *target.Target) {
	switch {
	case t == nil:
	case w.log.kills[t] == 0 && len(w.log.kills) >= maxTargetsWithKills:
		w.log.lostKills++
	default:
		w.log.kills[t]++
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
