package symbolize

import (
	"slices"
	"time"
)

const (
	// MaxDelay bounds the naming of one interval's files, however many of them hang.
	MaxDelay = 5 * time.Second
	// fileTimeout bounds the wait for one file. A read that takes longer goes on in the background, for the next interval.
	fileTimeout = 2 * time.Second

	// Files are read one after another, which takes the least memory. The next one starts early if
	// the last has taken stallTime, or less where that is needed for all to start within startWindow.
	stallTime   = 50 * time.Millisecond
	startWindow = 2 * time.Second
	// These limit the files that are being waited for, each of which holds a thread.
	maxRunningPerTenant = 4
	maxRunning          = 512
)

// job is the reading of one file's new addresses.
type job struct {
	Request
	result *Result
	// missing are the indices in Addresses that the cache has no names for.
	missing []int
	names   namesOf

	started bool
	// queued is how many tenants have yet to come to it.
	queued int
}

// lane is the jobs of the files that one tenant has sampled. A shared file is in several lanes.
type lane struct {
	tenant  uint64
	jobs    []*job
	running int
}

// schedule lets tenants take turns to start a job.
type schedule struct {
	*Symbolizer
	lanes []*lane
	turn  int
	// waiting counts the jobs that have not started.
	waiting, running int
}

func newSchedule(s *Symbolizer, jobs []*job) *schedule {
	plan := &schedule{Symbolizer: s, waiting: len(jobs)}
	lanes := map[uint64]*lane{}
	for _, j := range jobs {
		j.queued = len(j.Tenants)
		for _, tenant := range j.Tenants {
			if lanes[tenant] == nil {
				lanes[tenant] = &lane{tenant: tenant}
				plan.lanes = append(plan.lanes, lanes[tenant])
			}
			lanes[tenant].jobs = append(lanes[tenant].jobs, j)
		}
	}
	return plan
}

// run returns once every job has a result.
func (s *schedule) run() {
	start := time.Now()
	finished := make(chan *lane)
	stalled := time.NewTimer(stallTime)
	defer stalled.Stop()
	for {
		elapsed := time.Since(start)
		stalled.Stop()
		if l, j := s.next(); j != nil {
			go func() {
				s.read(j, l.tenant, start)
				finished <- l
			}()
			stalled.Reset(min(stallTime, (startWindow-elapsed)/time.Duration(s.waiting+1)))
		} else if s.running == 0 {
			return
		}
		select {
		case l := <-finished:
			l.running--
			s.running--
		case <-stalled.C:
		}
	}
}

// next takes a job from the next lane that may start one. It returns nil if none may.
func (s *schedule) next() (*lane, *job) {
	for full := 0; full < len(s.lanes) && s.running < maxRunning; {
		s.turn %= len(s.lanes)
		l := s.lanes[s.turn]
		if l.running >= maxRunningPerTenant {
			s.turn++
			full++
			continue
		}
		j := s.take(l)
		if j == nil {
			s.lanes = slices.Delete(s.lanes, s.turn, s.turn+1)
			continue
		}
		j.started = true
		l.running++
		s.running++
		s.waiting--
		s.turn++
		return l, j
	}
	return nil, nil
}

// take returns a lane's next job. A tenant that is at one of its limits leaves a shared file to the others.
func (s *schedule) take(l *lane) *job {
	for len(l.jobs) > 0 {
		j := l.jobs[0]
		l.jobs = l.jobs[1:]
		j.queued--
		if !j.started && (j.queued == 0 || s.inGoodStanding(l.tenant, j)) {
			return j
		}
	}
	return nil
}

func (s *schedule) inGoodStanding(tenant uint64, j *job) bool {
	return s.guard.Admits(resourceOf(j.File, tenant)) && !s.symbolTime.Exhausted(tenant) && !s.lineTime.Exhausted(tenant)
}
