package cumulativemergeprocessor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func shuffle[T any](t *rapid.T, items []T) { copy(items, rapid.Permutation(items).Draw(t, "order")) }

func TestDeltasEqualPprofsHoweverAProfileIsArranged(t *testing.T) {
	type part struct {
		Stack  []string
		Labels map[string]string
		Size   int64
		Value  int
	}
	names := rapid.SampledFrom([]string{"a", "b", "c"})
	anyPart := rapid.Custom(func(t *rapid.T) part {
		return part{
			rapid.SliceOfN(names, 1, 3).Draw(t, "stack"), rapid.MapOfN(names, names, 0, 2).Draw(t, "labels"),
			rapid.Int64Range(0, 2).Draw(t, "size"), rapid.IntRange(0, 9).Draw(t, "value"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		h, addresses := start(t), rapid.Bool().Draw(t, "addresses")
		var parts []part
		var before *profile.Profile
		for at := range 4 {
			// Totals grow by further samples, of which many share a key.
			parts = append(parts, rapid.SliceOfN(anyPart, 0, 8).Draw(t, "parts")...)
			shuffle(t, parts)
			var samples []string
			for _, part := range parts {
				samples = append(samples, fmt.Sprint(strings.Join(part.Stack, ";"), "=", part.Value))
			}
			p := allocations(at, samples...)
			for i, part := range parts {
				p.Sample[i].Label = map[string][]string{}
				for key, value := range part.Labels {
					p.Sample[i].Label[key] = []string{value}
				}
				p.Sample[i].NumLabel = map[string][]int64{"bytes": {part.Size}}
			}
			ids := []uint64{1, 2, 3, 1 << 40}
			shuffle(t, ids)
			shuffle(t, p.Location)
			shuffle(t, p.Function)
			for i, l := range p.Location {
				if l.ID, p.Function[i].ID = ids[i], ids[3-i]; !addresses {
					l.Address = 0
				}
			}
			pd := message(t, p)
			for _, s := range firstProfile(pd).Samples().All() {
				indices := s.AttributeIndices().AsRaw()
				shuffle(t, indices)
				s.AttributeIndices().FromRaw(indices)
			}

			got, after := valuesOf("alloc_space", h.sendAsPprof(pd)...), p.Copy()
			if before == nil {
				require.Empty(t, got)
			} else {
				require.Equal(t, valuesOf("alloc_space", subtract(t, after, before)), got)
			}
			before = after
		}
	})
}

func sumIn(function string, all map[string]int64) (sum int64) {
	for key, value := range all {
		if strings.Contains(key, function) {
			sum += value
		}
	}
	return sum
}

func TestARealProgramsDeltasEqualPprofs(t *testing.T) {
	server, h := testbed.NewPprofServer(t), start(t)
	kinds := map[string][]string{"heap": {"alloc_objects", "alloc_space"}, "block": {"contentions", "delay"}, "mutex": {"contentions", "delay"}}
	scraped, deltas := map[string][]*profile.Profile{}, map[string][]*profile.Profile{}
	scrape := func(name string) (*profile.Profile, []*profile.Profile) {
		data := server.Get("/debug/pprof/" + name)
		p, err := profile.ParseData(data)
		require.NoError(t, err)
		return p, h.sendAsPprof(decode(t, data, otlpprofile.KeyName, name))
	}
	for i := range 20 {
		server.Work(100 + i)
		for name := range kinds {
			p, out := scrape(name)
			if i > 0 {
				want := subtract(t, p, scraped[name][i-1])
				for _, kind := range kinds[name] {
					require.Equal(t, valuesOf(kind, want), valuesOf(kind, out...), "%s %s %d", name, kind, i)
				}
			}
			require.Equal(t, valuesOf("inuse_space", p), valuesOf("inuse_space", out...))
			scraped[name], deltas[name] = append(scraped[name], p), append(deltas[name], out...)
		}
	}
	for name := range kinds {
		for _, kind := range kinds[name] {
			want := valuesOf(kind, subtract(t, scraped[name][19], scraped[name][0]))
			require.NotEmpty(t, want)
			assert.Equal(t, want, valuesOf(kind, deltas[name]...), "%s %s", name, kind)
		}
	}
	assert.EqualValues(t, (19*100+19*20/2)*4096, sumIn("main.allocate", valuesOf("alloc_space", deltas["heap"]...)))
	assert.Positive(t, sumIn("main.contend", valuesOf("delay", deltas["block"]...)))
	assert.Zero(t, h.count("resets"))

	for _, times := range []int{1, 50_000} { // to lower totals, and then to higher
		server.Restart()
		server.Work(times)
		_, out := scrape("heap")
		assert.Empty(t, valuesOf("alloc_space", out...))
		server.Work(7)
		_, out = scrape("heap")
		assert.EqualValues(t, 7*4096, sumIn("main.allocate", valuesOf("alloc_space", out...)))
	}
}

// Go writes the older of these stacks in another way once there is a deeper one.
func TestARealRecursionThroughInlinedCallsIsNoSpike(t *testing.T) {
	server, h := testbed.NewPprofServer(t), start(t)
	allocated := func(depth, times int) int64 {
		server.Get(fmt.Sprintf("/recurse?depth=%d&times=%d", depth, times))
		return sumIn("main.allocate", valuesOf("alloc_objects", h.sendAsPprof(decode(t, server.Get("/debug/pprof/heap")))...))
	}
	allocated(1, 100)
	assert.Equal(t, []int64{3, 4, 5}, []int64{allocated(2, 3), allocated(2, 4), allocated(1, 5)})
}
