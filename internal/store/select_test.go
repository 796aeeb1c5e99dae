package store

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// The model is a list of profiles, filtered and summed in the plainest way.
func TestSelectAgreesWithAModel(t *testing.T) {
	services, threads := rapid.SampledFrom([]string{"api", "db", "é\n"}), rapid.SampledFrom([]string{"", "main", "gc"})
	sample := rapid.Custom(func(t *rapid.T) storetest.Sample {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "sys_c", "?"}), 1, 4).Draw(t, "stack")
		return storetest.Sample{Stack: strings.Join(names, ";"), Value: rapid.Int64Range(-5, 1<<40).Draw(t, "value"), Thread: threads.Draw(t, "thread")}
	})
	moment := rapid.Map(rapid.IntRange(0, 20), func(i int) time.Time { return epoch.Add(time.Duration(i) * 5 * time.Second) })
	rapid.Check(t, func(rt *rapid.T) {
		s := openStore(t, t.TempDir(), Options{})
		defer func() { require.NoError(rt, s.Close()) }()
		var model []storetest.Profile
		for range rapid.IntRange(1, 5).Draw(rt, "messages") {
			before := len(model)
			for range rapid.IntRange(0, 4).Draw(rt, "profiles") {
				model = append(model, storetest.Profile{
					Service: services.Draw(rt, "service"), Type: rapid.SampledFrom([]string{"cpu", "cpu", "off_cpu"}).Draw(rt, "type"),
					Start: moment.Draw(rt, "start"), ID: [16]byte{1, byte(len(model))}, Samples: rapid.SliceOfN(sample, 0, 5).Draw(rt, "samples"),
				})
			}
			s.add(model[before:]...)
			switch rapid.IntRange(0, 3).Draw(rt, "then") {
			case 0:
				s = s.reopen()
			case 1:
				s.now = s.now.Add(maxSegmentAge)
			}
		}
		expect := func(sel Selection, service, thread string) sums {
			want := sums{}
			for _, p := range model {
				if end := p.Start.Add(storetest.Interval); p.Type != "cpu" || !end.After(sel.From) || end.After(sel.To) || service != "" && p.Service != service {
					continue
				}
				for _, sample := range p.Samples {
					if thread == "" || sample.Thread == thread {
						want[p.Service+" "+sample.Stack] += sample.Value
					}
				}
			}
			return want
		}
		require.Equal(rt, expect(all("cpu"), "", ""), foldFiles(t, s.dir, "cpu"))
		for range 4 {
			sel, service, thread := all("cpu"), "", threads.Draw(rt, "thread filter")
			if rapid.Bool().Draw(rt, "by time") {
				sel.From, sel.To = moment.Draw(rt, "from"), moment.Draw(rt, "to")
			}
			if rapid.Bool().Draw(rt, "by service") {
				service = services.Draw(rt, "service filter")
				sel.Filters = append(sel.Filters, equals("systemd.unit", service+".service"))
			}
			if thread != "" {
				sel.Filters = append(sel.Filters, equals("thread.name", thread))
			}
			require.Equal(rt, expect(sel, service, thread), s.fold(sel))
		}
		require.Empty(rt, s.damage)
	})
}

func TestAProfileThatEndsInTheFutureIsOngoing(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0), numbered(1))
	sel := all("cpu")
	sel.To = epoch.Add(time.Second)
	assert.Empty(t, s.fold(sel))
	sel.Ongoing = true
	assert.Equal(t, sumsOf(0), s.fold(sel))
}

func TestAProfileWithoutATimeEndsWhenItArrives(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(storetest.Profile{})
	assert.True(t, s.Holdings()[0].End.Equal(s.now))
}

func TestAResultAtItsMemoryLimitKeepsExactTotals(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	want := sums{}
	for i := range 3 {
		p := storetest.Profile{Service: fmt.Sprint("service", i), Start: epoch}
		for j := range 2000 {
			p.Samples = append(p.Samples, storetest.Sample{Stack: fmt.Sprintf("main;caller%d;leaf%d", j, j%5), Value: int64(j)})
			want[fmt.Sprintf("%s leaf%d", p.Service, j%5)] += int64(j)
		}
		s.add(p)
	}
	sel := all("cpu")
	sel.MemoryLimit = 1 << 20
	p, selected := s.query(sel)
	assert.Less(t, len(p.Sample), 1000)
	got, truncated := sums{}, int64(0)
	for key, value := range storetest.Fold(p) {
		service, stack, _ := strings.Cut(key, " ")
		got[service+" "+stack[strings.LastIndex(stack, ";")+1:]] += value
		if strings.HasPrefix(stack, FoldedFrame) {
			truncated += value
		}
	}
	assert.Equal(t, want, got)
	assert.Positive(t, truncated)
	assert.Equal(t, truncated, selected.Truncated)

	sel.MemoryLimit = 1000
	_, _, err := selectOTLP(t.Context(), s.Store, sel)
	assert.ErrorIs(t, err, ErrTooManySeries)
}

func TestSelectStopsWhenCanceled(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	s.add(numbered(1))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, _, err := selectOTLP(ctx, s.Store, all("cpu", Filter{"service.name", func(string) bool { cancel(); return true }}))
	assert.ErrorIs(t, err, context.Canceled)
}

// Checksums keep random bytes from the decoder, so this frames them properly.
func FuzzSelect(f *testing.F) {
	golden := readFile(f, segmentFiles(f, goldenDir)[0])
	r := &memberReader{file: strings.NewReader(string(golden)), size: int64(len(golden))}
	var dictionary []byte
	for at := int64(0); at < r.size; {
		m, err := r.member(at)
		require.NoError(f, err)
		payload, err := r.payload(m, nil)
		require.NoError(f, err)
		if at = m.end; m.kind == kindSamples {
			f.Add(dictionary, append([]byte(nil), m.meta...), payload)
		} else {
			dictionary = append(dictionary, payload...)
		}
	}
	var frames framer
	f.Fuzz(func(t *testing.T, dictionary, index, samples []byte) {
		file := frames.appendMember(nil, kindDictionary, 0, nil, dictionary)
		file = frames.appendMember(file, kindSamples, flagCommit, index[:min(len(index), 60_000)], samples)
		pd := pprofile.NewProfiles()
		dst := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()
		// Compaction reads the same bytes.
		merge := newMergeWriter(io.Discard, new(segment))
		merge.input.reset(strings.NewReader(string(file)), int64(len(file)), skipReadAhead)
		damage := merge.copyInput(t.Context())
		require.True(t, damage == nil || isDamage(damage), damage)
		damage = writeRollup(t.Context(), new(memoryFile), &merge.input, rollupHeader{Depth: withRows}, maxRollupMemory)
		require.True(t, damage == nil || isDamage(damage), damage)

		sc := newRowScan(all("cpu"))
		sc.segment.reset(strings.NewReader(string(file)), int64(len(file)), skipReadAhead)
		err := sc.readSegment(t.Context(), SampleType{}, nil)
		require.True(t, err == nil || isDamage(err), "bad bytes are damage, which fails no query: %v", err)
		_, err = sc.writeProfile(t.Context(), otlpprofile.NewDictionary(pd.Dictionary()), dst)
		require.NoError(t, err)
		require.NoError(t, otlpprofile.Validate(pd))
		require.NoError(t, toPprof(pd).CheckValid())
	})
}

func TestAnAttributeSentAsAStringIndexCanBeQueried(t *testing.T) {
	message := func(value string) pprofile.Profiles {
		pd, err := new(pprofile.JSONUnmarshaler).UnmarshalProfiles([]byte(`{
			"resourceProfiles": [{"scopeProfiles": [{"profiles": [{"sampleType": {"typeStrindex": 1}, "samples": [{"values": [3], "attributeIndices": [1]}]}]}]}],
			"dictionary": {"stringTable": ["", "cpu", "k", "v"], "attributeTable": [{}, {"keyStrindex": 2, "value": ` + value + `}]}}`))
		require.NoError(t, err)
		return pd
	}
	for value, want := range map[string]string{
		`{"stringValueStrindex": 3}`: "v",
		`{"arrayValue": {"values": [{"stringValue": "u"}, {"stringValueStrindex": 3}]}}`: "v",
		`{"kvlistValue": {"values": [{"keyStrindex": 2, "value": {"intValue": 1}}]}}`:    `{"k":1}`,
		`{}`: "",
	} {
		s := openStore(t, t.TempDir(), Options{})
		s.addMessage(message(value))
		assert.Equal(t, sums{" ": 3}, s.fold(all("cpu", equals("k", want))), value)
	}
	_, err := openStore(t, t.TempDir(), Options{}).Append(t.Context(), message(`{"stringValueStrindex": 99}`))
	require.ErrorIs(t, err, ErrRefused)
	assert.ErrorContains(t, err, "dictionary.attribute_table")
}

func TestAResultAtItsMemoryLimitKeepsItsHeaviestStacks(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	var profiles []storetest.Profile
	for i := range 200 {
		p := storetest.Profile{Service: fmt.Sprint("service", i), Start: epoch}
		for j := range 10 {
			p.Samples = append(p.Samples, storetest.Sample{Stack: fmt.Sprint("main;f", j), Value: int64(1 + 10*i + j)})
		}
		profiles = append(profiles, p)
	}
	s.add(profiles...)
	sel := all("cpu")
	sel.MemoryLimit = 2 << 20
	p, selected := s.query(sel)
	assert.EqualValues(t, 2000*2001/2, selected.Total)
	var whole []int64
	for key, value := range storetest.Fold(p) {
		if !strings.Contains(key, FoldedFrame) {
			whole = append(whole, value)
		}
	}
	require.Less(t, len(whole), 2000)
	assert.EqualValues(t, 2001-len(whole), slices.Min(whole))
}
