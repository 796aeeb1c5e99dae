package cumulativemergeprocessor

import (
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
)

func TestARestartTakesANewBaseline(t *testing.T) {
	higher := []string{"a=1000", "b=1000", "c=1000"}
	for name, c := range map[string]struct {
		reason     string
		samples    []string
		change     func(*profile.Profile)
		attributes []string
	}{
		"lower totals":       {reason: "stacks_fell", samples: []string{"a=1", "b=1", "c=1000"}},
		"a stack is gone":    {reason: "stack_vanished", samples: []string{"a=1000", "b=1000"}},
		"another build":      {reason: "mappings", samples: higher, change: func(p *profile.Profile) { p.Mapping[0].BuildID = "ef" }},
		"only the vDSO":      {reason: "mappings", samples: higher, change: func(p *profile.Profile) { p.Mapping[1].Start += 4096 }},
		"another pid":        {reason: "identity", samples: higher, attributes: []string{"process.pid", "7"}},
		"another heap rate":  {reason: "identity", samples: higher, change: func(p *profile.Profile) { p.Period = 2 }},
		"another executable": {reason: "stack_vanished", samples: higher, change: func(p *profile.Profile) { p.Mapping[0].File = "/new" }},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, func(c *Config) { c.InitialValue = "keep" })
			after := func(at int, more ...string) []output {
				p := allocations(at, append(more, c.samples...)...)
				if c.change != nil {
					c.change(p)
				}
				return h.send(message(t, p, c.attributes...))
			}
			h.delta(allocations(0, "a=10", "b=10", "c=10"))
			assert.Empty(t, after(1))
			assert.Equal(t, values{"a": 2}, total(after(2, "a=2")))
			assert.EqualValues(t, 1, h.count("resets", c.reason))
			assert.EqualValues(t, 1, h.count("resets"))
		})
	}
}

func TestAStartTimeCountsOnceItHasHeldStill(t *testing.T) {
	h := start(t)
	send := func(service string, from, to int, sample string) values {
		p := allocations(from, sample)
		p.DurationNanos = int64(time.Duration(to-from) * time.Second)
		return total(h.send(message(t, p, "profile.temporality", "cumulative", "profile.name", service)))
	}
	send("steady", 0, 10, "a=1")
	assert.Equal(t, values{"a": 1}, send("steady", 0, 20, "a=2"))
	assert.Empty(t, send("steady", 25, 30, "a=900"))
	send("moving", 9, 10, "a=1")
	assert.Equal(t, values{"a": 1}, send("moving", 19, 20, "a=2"))
	assert.Equal(t, values{"a": 1}, send("moving", 29, 30, "a=3"))
}

func TestALoneDipCountsAsZeroAndSoDoesItsRecovery(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=10", "b=10", "c=10"))
	assert.Equal(t, values{"b": 1}, h.delta(allocations(1, "a=8", "b=11", "c=10")))
	assert.Equal(t, values{"a": 2}, h.delta(allocations(2, "a=12", "b=11", "c=10")))
	assert.Zero(t, h.count("resets"))
}

func TestLoadingOrUnloadingALibraryIsNoRestart(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "a=1"))
	p := allocations(1, "a=2")
	p.Mapping = append(p.Mapping, &profile.Mapping{ID: 3, Start: 1 << 41, File: "plugin.so"}, &profile.Mapping{ID: 4, Start: 1 << 42})
	assert.Equal(t, values{"a": 1}, h.delta(p))
	p = allocations(2, "a=3")
	p.Mapping = append(p.Mapping, &profile.Mapping{ID: 4, Start: 1 << 43})
	assert.Equal(t, values{"a": 1}, h.delta(p))
}

func TestTheProfileAfterAPartialOneIsNoSpike(t *testing.T) {
	for _, partial := range [][]string{{}, {"b=6"}} {
		h := start(t)
		h.delta(allocations(0, "a=1000000", "b=6"))
		assert.Empty(t, h.delta(allocations(1, partial...)))
		assert.Empty(t, h.delta(allocations(2, partial...)))
		assert.Equal(t, values{"a": 1, "b": 2}, h.delta(allocations(3, "a=1000001", "b=8")))
	}

	// After a true restart, a stack that comes back is new.
	h := start(t)
	h.delta(allocations(0, "a=1000", "b=6"))
	h.delta(allocations(1, "b=6"))
	assert.Equal(t, values{"a": 5}, h.delta(allocations(2, "a=5", "b=6")))
	assert.Equal(t, values{"a": 1995}, h.delta(allocations(3, "a=2000", "b=6")))
}

func TestATotalThatMovesToAnotherSpellingOfItsStackIsNoSpike(t *testing.T) {
	h := start(t)
	h.delta(allocations(0, "leaf;eval;main=800", "other=1", "leaf;elsewhere=1"))
	folded := func(at int, samples ...string) values {
		p := allocations(at, samples...)
		p.Location[1].Line = append(p.Location[1].Line, p.Location[1].Line...)
		return h.delta(p)
	}
	assert.Equal(t, values{"leaf;x;x": 16, "other": 2, "leaf;elsewhere": 3}, folded(1, "leaf;x=800", "leaf;eval;main=16", "other=3", "leaf;elsewhere=4"))
	assert.Equal(t, values{"leaf;eval;main": 16}, folded(2, "leaf;x=800", "leaf;eval;main=32", "other=3", "leaf;elsewhere=4"))
}
