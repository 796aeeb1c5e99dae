package store

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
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

func rollupFiles(t testing.TB, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, rollupDirectory, "*"+rollupSuffix))
	require.NoError(t, err)
	return files
}

// answer is all that Select says, in an order that does not depend on ids.
type answer struct {
	Selected
	Head    string
	Samples []string
}

func (s *testStore) answer(sel Selection) answer {
	s.t.Helper()
	p, selected := s.query(sel)
	a := answer{Selected: selected, Head: fmt.Sprint(p.SampleType[0], p.PeriodType, p.Period, p.TimeNanos, p.DurationNanos)}
	for _, sample := range p.Sample {
		text := fmt.Sprint(sample.Value, sample.Label, sample.NumLabel)
		for _, l := range sample.Location {
			if text += fmt.Sprint(" ", l.Address); l.Mapping != nil {
				text += l.Mapping.File + l.Mapping.BuildID
			}
			for _, line := range l.Line {
				text += line.Function.Name
			}
		}
		a.Samples = append(a.Samples, text)
	}
	slices.Sort(a.Samples)
	return a
}

// requireSameLines allows for floating point, which is added in another order.
func requireSameLines(t require.TestingT, want, got Timelines) {
	require.Len(t, got.Groups, len(want.Groups))
	numbers := func(lines *Timelines) (out []float64) {
		slices.SortFunc(lines.Groups, func(a, b Timeline) int { return strings.Compare(a.Value, b.Value) })
		lines.Groups = append(lines.Groups, lines.All)
		for i, g := range lines.Groups {
			out = append(append(out, g.Total, g.Mean), g.Points...)
			lines.Groups[i].Total, lines.Groups[i].Mean, lines.Groups[i].Points = 0, 0, nil
		}
		lines.All = Timeline{}
		return out
	}
	assertPoints(t, numbers(&want), numbers(&got))
	require.Equal(t, want, got)
}

// rollUpAll gives each file a roll-up of the given depth.
func (s *testStore) rollUpAll(depth rollupDepth) {
	for _, v := range s.views() {
		require.NoError(s.t, s.rollUpAt(context.Background(), v, depth))
	}
}

func TestRollupsAndMergesChangeNoAnswer(t *testing.T) {
	services, threads := rapid.SampledFrom([]string{"api", "db", "é\n"}), rapid.SampledFrom([]string{"", "main", "gc"})
	types := rapid.SampledFrom([]string{"cpu", "cpu", "inuse_space"})
	moment := rapid.Map(rapid.IntRange(0, 24), func(i int) time.Time { return at(5 * i) })
	sample := rapid.Custom(func(t *rapid.T) storetest.Sample {
		names := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "sys_c", "?"}), 1, 3).Draw(t, "stack")
		return storetest.Sample{
			Stack: strings.Join(names, ";"), Value: rapid.Int64Range(-5, 1<<20).Draw(t, "value"),
			Thread: threads.Draw(t, "thread"), PID: rapid.Int64Range(0, 2).Draw(t, "pid"),
		}
	})
	profile := rapid.Custom(func(t *rapid.T) storetest.Profile {
		return storetest.Profile{
			Service: services.Draw(t, "service"), Type: types.Draw(t, "type"), Start: moment.Draw(t, "start"), Instant: rapid.Bool().Draw(t, "instant"),
			// Among these are another kind, a scrape beside perf, and a key that samples have too.
			Attributes: rapid.SampledFrom([]map[string]string{
				nil, nil, nil, {"profile.name": "x"}, {"profile.name": "cpu"}, {"profile.temporality": "cumulative"}, {"thread.name": "gc"},
			}).Draw(t, "attributes"),
			Samples: rapid.SliceOfN(sample, 0, 6).Draw(t, "samples"),
		}
	})
	filter := rapid.OneOf(
		rapid.Map(services, func(name string) Filter { return equals("service.name", name) }),
		rapid.Map(threads, func(name string) Filter { return equals("thread.name", name) }),
		rapid.SampledFrom([]Filter{equals("process.pid", "1"), equals("profile.name", "x"), equals("host.name", "node-1")}))
	query := rapid.Custom(func(t *rapid.T) TimelineQuery {
		q := over(types.Draw(t, "type"), 200, rapid.IntRange(3, 40).Draw(t, "step"), rapid.SampledFrom([]string{"", "service.name", "thread.name", "process.pid"}).Draw(t, "group"))
		if rapid.Bool().Draw(t, "by time") {
			q.From = moment.Draw(t, "from")
			q.To = q.From.Add(time.Duration(rapid.IntRange(1, 120).Draw(t, "length")) * time.Second)
		}
		q.Filters, q.Ongoing = rapid.SliceOfN(filter, 0, 2).Draw(t, "filters"), rapid.Bool().Draw(t, "ongoing")
		if rapid.Bool().Draw(t, "keep") {
			q.Keep = func(key string) bool { return key == "thread.name" }
		}
		return q
	})
	rapid.Check(t, func(rt *rapid.T) {
		s := openStore(t, t.TempDir(), Options{})
		defer func() { require.NoError(rt, s.Close()) }()
		s.now = epoch
		for _, file := range rapid.SliceOfN(rapid.SliceOfN(profile, 1, 12), 1, 4).Draw(rt, "files") {
			s.add(file...)
			s.finishFiles()
		}
		queries := rapid.SliceOfN(query, 12, 12).Draw(rt, "queries")
		raw := openStore(t, copyDir(t, s.dir), Options{})
		defer func() { require.NoError(rt, raw.Close()) }()
		compare := func(isMerged bool) {
			for _, q := range queries {
				want, got := raw.answer(q.Selection), s.answer(q.Selection)
				wantLines, gotLines := raw.timelines(q), s.timelines(q)
				if !got.Averaged {
					require.EqualValues(rt, got.Total, gotLines.All.Total)
				}
				if isMerged {
					// Examples come from whole files.
					want.Keys, want.Values, wantLines.Keys = got.Keys, got.Values, gotLines.Keys
				}
				require.Equal(rt, want, got)
				requireSameLines(rt, wantLines, gotLines)
			}
		}
		for _, depth := range []rollupDepth{withRecords, withParts, withRows} {
			s.rollUpAll(depth)
			compare(false)
		}
		s.now = s.now.Add(mergeWindow)
		s.compact()
		compare(true)
		require.Empty(rt, s.damage)
	})
}

// fleetFiles returns a store with three finished files of ten intervals, whose roll-ups have many pages.
func fleetFiles(t *testing.T, options Options) *testStore {
	s, fleet := openStore(t, t.TempDir(), options), storetest.NewFleet(1)
	for i := range 30 {
		s.now = epoch.AddDate(0, 0, i/10) // too far apart to be merged
		s.addMessage(fleet.Message(numbered(i).Start, 0, 60))
	}
	s.finishFiles()
	s.rollups.minSource = 0
	return s
}

func TestAQueryThroughRollupsReadsNoSamples(t *testing.T) {
	s := fleetFiles(t, Options{})
	part, small := all("cpu", equals("thread.name", "worker-1")), all("cpu")
	part.From, part.To, small.MemoryLimit = at(35), at(255), 12<<20
	selections := []Selection{all("cpu"), all("cpu", equals("service.name", "service-7")), part, small}
	var want []answer
	for _, sel := range selections {
		want = append(want, s.answer(sel))
	}
	require.Positive(t, want[3].Truncated)
	lines := s.timelines(over("cpu", 300, 7, "thread.name"))
	assert.Equal(t, map[Job]int{JobRollup: 3}, s.compact())
	seed := s.rollups.seed
	s = s.reopen()
	assert.Equal(t, seed, s.rollups.seed)

	for _, file := range segmentFiles(t, s.dir) {
		content := readFile(t, file)
		clear(content[1000:])
		require.NoError(t, os.WriteFile(file, content, 0o600))
	}
	for i, sel := range selections {
		require.Equal(t, want[i], s.answer(sel))
	}
	requireSameLines(t, lines, s.timelines(over("cpu", 300, 7, "thread.name")))
}

func TestTimelinesByResourceInflateNoSamples(t *testing.T) {
	s := smallFiles(t, 1, Options{})
	file := segmentFiles(t, s.dir)[0]
	content := readFile(t, file)
	content[s.segments[0].committed-12]++
	require.NoError(t, os.WriteFile(file, content, 0o600))
	q := over("cpu", 10, 10, "service.name")
	q.Filters = []Filter{equals("host.name", "node-1")}
	assertPoints(t, []float64{0.1}, s.timelines(q).All.Points)
	assert.Empty(t, s.damage)
	assert.Empty(t, s.fold(all("cpu")))
}

func TestARollupThatNeedsTooMuchMemoryHasNoStacks(t *testing.T) {
	s := fleetFiles(t, Options{})
	want := s.answer(all("cpu"))
	s.rollups.memory = 1 << 10
	for range 3 {
		_, err := s.Compact(t.Context())
		require.ErrorIs(t, err, errRollupTooLarge)
	}
	assert.Empty(t, s.compact(), "it is not tried again")

	s = s.reopen()
	s.rollups.minSource, s.rollups.memory = 0, 2<<20
	assert.Equal(t, map[Job]int{JobPartialRollup: 3}, s.compact())
	assert.Equal(t, want, s.answer(all("cpu")))
}

func TestDamageAtAnyByteOfARollupChangesNoAnswer(t *testing.T) {
	s := smallFiles(t, 1, Options{})
	s.rollups.minSource = 0
	want := s.answer(all("cpu"))
	s.compact()
	file := rollupFiles(t, s.dir)[0]
	content := readFile(t, file)
	for i := range content {
		damaged := slices.Clone(content)
		damaged[i] ^= 0x10
		require.NoError(t, os.WriteFile(file, damaged, 0o600))
		s.segments[0].hasRollup = true
		require.Equal(t, want, s.answer(all("cpu")), i)
	}
	assert.Greater(t, len(s.damage), len(content)/2)
	assert.Contains(t, s.damage[0], file)
	assert.Equal(t, map[Job]int{JobRollup: 1}, s.compact())
	assert.Equal(t, content, readFile(t, file))
}

func TestRollupsCountTowardTheSizeAndGoWithTheirFiles(t *testing.T) {
	s := fleetFiles(t, Options{})
	raw := s.Size()
	s.compact()
	var rolledUp int64
	for _, file := range rollupFiles(t, s.dir) {
		rolledUp += int64(len(readFile(t, file)))
	}
	assert.InDelta(t, raw+rolledUp, s.Size(), 3*4096)

	s.options.MaxSize = s.Size() - 1
	s = s.reopen()
	require.NoError(t, s.Maintain())
	assert.Len(t, segmentFiles(t, s.dir), 2)
	assert.Len(t, rollupFiles(t, s.dir), 2)

	// As by a release that knows no roll-ups.
	require.NoError(t, os.Remove(segmentFiles(t, s.dir)[0]))
	_, selected := s.query(all("cpu"))
	assert.EqualValues(t, 600, selected.Profiles)
	foreign := filepath.Join(s.dir, rollupDirectory, "notes.txt")
	require.NoError(t, os.WriteFile(foreign, nil, 0o600))
	s = s.reopen()
	assert.Len(t, rollupFiles(t, s.dir), 1)
	assert.FileExists(t, foreign)

	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, rollupDirectory)))
	_, selected = s.query(all("cpu"))
	assert.EqualValues(t, 600, selected.Profiles)
	s.rollups.minSource = 0
	assert.Equal(t, map[Job]int{JobRollup: 1}, s.compact())
	assert.Empty(t, s.damage)
}

func TestNoLinkLeadsOutOfTheStore(t *testing.T) {
	// What is moved out and linked to would give the right answer if it were read.
	moveOut := func(t *testing.T, path string) string {
		outside := filepath.Join(t.TempDir(), "outside")
		require.NoError(t, os.Rename(path, outside))
		require.NoError(t, os.Symlink(outside, path))
		return outside
	}
	t.Run("segment", func(t *testing.T) {
		s := smallFiles(t, 1, Options{})
		moveOut(t, segmentFiles(t, s.dir)[0])
		p, selected := s.query(all("cpu"))
		assert.Empty(t, p.Sample)
		assert.Equal(t, 1, selected.DamagedFiles)
	})
	t.Run("roll-ups", func(t *testing.T) {
		s := smallFiles(t, 1, Options{MaxAge: time.Hour})
		s.rollups.minSource = 0
		s.compact()
		outside := moveOut(t, filepath.Join(s.dir, rollupDirectory))
		before := snapshot(t, outside)
		assert.Equal(t, sumsOf(0), s.fold(all("cpu")))
		require.Len(t, s.damage, 1)
		assert.Contains(t, s.damage[0], "escapes")
		_, err := s.Compact(t.Context())
		require.Error(t, err)
		s.now = s.now.Add(2 * time.Hour)
		require.NoError(t, s.Maintain())
		s.reopen()
		assert.Equal(t, before, snapshot(t, outside))
	})
}

// memoryFile is an io.WriterAt.
type memoryFile []byte

func (f *memoryFile) WriteAt(b []byte, at int64) (int, error) {
	*f = append(*f, make([]byte, max(0, int(at)+len(b)-len(*f)))...)
	return copy((*f)[at:], b), nil
}

// Checksums keep random bytes from the reader, so this takes the entries of a
// sound roll-up, puts one in their place, and frames them properly.
func FuzzRollup(f *testing.F) {
	var sound memoryFile
	var source segmentReader
	golden := readFile(f, segmentFiles(f, goldenDir)[0])
	source.reset(bytes.NewReader(golden), int64(len(golden)), skipReadAhead)
	h := rollupHeader{Version: rollupVersion, Depth: withRows}
	require.NoError(f, writeRollup(f.Context(), &sound, &source, h, maxRollupMemory))
	r := rollupReader{dictionary: new(entries)}
	r.reset(bytes.NewReader(sound), int64(len(sound)), skipReadAhead)
	require.NoError(f, r.load(context.Background(), h.Source, h.Profiles))
	for t := range tableCount {
		f.Add(byte(t), r.dictionary.entry(t, 1), []byte(nil))
	}
	f.Add(byte(tableCount), []byte(nil), []byte{byte(texts), 2, 0})

	f.Fuzz(func(t *testing.T, changed byte, entry, morePages []byte) {
		var file memoryFile
		w := &pageWriter{out: &file, offset: int64(len(h.encode())), list: morePages}
		for table := range tableCount {
			for id := range r.dictionary.count(table) {
				if byte(table) == changed && id == 0 {
					w.add(table, entry)
				} else {
					w.add(table, r.dictionary.entry(table, id+1))
				}
			}
		}
		h.PageList = w.finish()
		copy(file, h.encode())

		sel := all("cpu", Filter{"thread.name", func(string) bool { return true }})
		sel.From, sel.Average = at(10), len(entry)%2 == 0
		rows, lines := newRowScan(sel), newLineScan(TimelineQuery{Selection: sel, GroupBy: "process.pid", Step: sel.To.Sub(sel.From)/10 + 1}, 10)
		for _, sc := range []*scan{lines, rows} {
			sc.rollup.reset(bytes.NewReader(file), int64(len(file)), skipReadAhead)
			if sc.rollup.load(t.Context(), h.Source, h.Profiles) != nil {
				return
			}
			_, err := sc.readRollup(t.Context(), SampleType{}, summary{})
			require.NoError(t, err)
		}
		_, err := lines.timelines(t.Context(), 10)
		require.NoError(t, err)
		pd := pprofile.NewProfiles()
		dst := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()
		_, err = rows.writeProfile(t.Context(), otlpprofile.NewDictionary(pd.Dictionary()), dst)
		require.NoError(t, err)
		require.NoError(t, otlpprofile.Validate(pd))
	})
}
