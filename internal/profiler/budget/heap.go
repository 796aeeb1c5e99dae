package budget

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// How far the heap may grow past what is live, in percent: at rest, when busy, and while starting.
	tightHeap, looseHeap, startingHeap = 25, 100, 300
	startingTime                       = 2 * time.Second
	// Collecting may take a second in this many, and a burst at once, before the heap is let grow.
	collectionShare = 100
	collectionBurst = 300 * time.Millisecond
)

// heapPace chooses between a small heap and few collections.
type heapPace struct {
	at          time.Time
	spent, debt time.Duration
}

// percent takes the time that all collections so far have cost.
func (p *heapPace) percent(now time.Time, spent time.Duration) int {
	p.debt = min(max(p.debt-now.Sub(p.at)/collectionShare, 0)+spent-p.spent, 2*collectionBurst)
	p.at, p.spent = now, spent
	if p.debt > collectionBurst {
		return looseHeap
	}
	return tightHeap
}

// PaceHeap sets GOGC for the rest of the process's life. An agent makes little
// garbage, so Go's default doubles its heap to save almost nothing. A gateway
// or a large query makes much, and gets the default back for as long as it does.
func PaceHeap() {
	var pace heapPace
	cost := []metrics.Sample{{Name: "/cpu/classes/gc/total:cpu-seconds"}}
	var adjust func(struct{})
	adjust = func(struct{}) {
		metrics.Read(cost)
		debug.SetGCPercent(pace.percent(time.Now(), time.Duration(cost[0].Value.Float64()*float64(time.Second))))
		runtime.AddCleanup(new(*int), adjust, struct{}{}) // runs after the next collection
	}
	debug.SetGCPercent(startingHeap)
	time.AfterFunc(startingTime, func() {
		adjust(struct{}{})
		debug.FreeOSMemory()
	})
}
