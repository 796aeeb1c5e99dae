package symbolize

import (
	"slices"
	"time"
)

const (
	// MaxDelay bounds the naming of one interval's files, however many of them hang. It leaves time to
	// export the last interval at shutdown. A read that takes longer goes on in the background, for the next interval.
	MaxDelay = 4 * time.Second
	// detailTimeout bounds the wait for one file's second round.
	detailTimeout = 2 * time.Second

	// Files are read one after another, which takes the least memory. The next one starts early if
	// the last has taken stallTime, or less where that is needed for all to start within startWindow.
	stallTime   = 50 * time.Millisecond
	startWindow = 2 * time.Second
	// Second rounds are in no hurry. The next starts early only if none has had detailWork of CPU time in detailStall.
	detailStall = 250 * time.Millisecond
	detailWork  = 2 * time.Millisecond
	// These limit the files that are being waited for, each of which holds a thread.
	maxRunningPerTenant = 4
	maxRunning          = 512
)

// job is the reading of one file's new addresses, in up to two rounds. The first
// gives function names, and the lines that are at hand. The second reads DWARF
// and builds indexes, in the time that the first rounds of all files leave.
type job struct {
	Request
	result *Result
	// missing are the indices in Addresses that the cache has no names for.
	missing []int
	names   namesOf
	// knownErr came with the names that the cache had.
	knownErr error

	// queued is how many tenants have yet to come to it.
	queued int
	// lane has started it, and naming is what its first round has left for a second.
	lane   *lane
	naming *naming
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
	// again are the jobs that wait for their second round.
	again []*job
	// second is the latest job to have started that round, until it ends or stalls.
	second *job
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
	finished := make(chan *job)
	launch := func(j *job) {
		j.lane.running++
		s.running++
		go func() {
			s.read(j, start.Add(MaxDelay))
			finished <- j
		}()
	}
	var worked int64
	for {
		var stalled, check <-chan time.Time
		if j := s.next(); j != nil {
			launch(j)
			stalled = time.After(min(stallTime, (startWindow-time.Since(start))/time.Duration(s.waiting+1)))
		} else {
			if j := s.nextAgain(); j != nil {
				launch(j)
			}
			if s.second != nil {
				worked = s.worked.Load()
				check = time.After(detailStall)
			}
		}
		if s.running == 0 {
			return
		}
		select {
		case j := <-finished:
			s.finish(j)
		case <-stalled:
		case <-check:
			if s.worked.Load()-worked < int64(detailWork) {
				s.second = nil
			}
		}
	}
}

func (s *schedule) finish(j *job) {
	j.lane.running--
	s.running--
	if j == s.second {
		s.second = nil
	}
	if j.naming != nil {
		s.again = append(s.again, j)
	}
}

// next takes a job from the next lane that may start one. It returns nil if none may.
func (s *schedule) next() *job {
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
		j.lane = l
		s.waiting--
		s.turn++
		return j
	}
	return nil
}

// nextAgain takes a job for its second round, or returns nil.
func (s *schedule) nextAgain() *job {
	i := slices.IndexFunc(s.again, func(j *job) bool { return j.lane.running < maxRunningPerTenant })
	if i < 0 || s.running >= maxRunning || s.second != nil {
		return nil
	}
	j := s.again[i]
	s.again = slices.Delete(s.again, i, i+1)
	s.second = j
	return j
}

// take returns a lane's next job. A tenant that is at one of its limits leaves a shared file to the others.
func (s *schedule) take(l *lane) *job {
	for len(l.jobs) > 0 {
		j := l.jobs[0]
		l.jobs = l.jobs[1:]
		j.queued--
		if j.lane == nil && (j.queued == 0 || s.inGoodStanding(l.tenant, j)) {
			return j
		}
	}
	return nil
}

func (s *schedule) inGoodStanding(tenant uint64, j *job) bool {
	return s.guard.Admits(resourceOf(j.File, tenant)) && !s.symbolTime.Exhausted(tenant) && !s.lineTime.Exhausted(tenant)
}
