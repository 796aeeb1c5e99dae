package store

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/store/storetest"
)

// goldenDir stands for the stores that users have. Never write it again: a new
// format version gets a directory of its own.
const goldenDir = "testdata/v1"

var writeGolden = flag.String("write-golden", "", "write the golden store's profiles, in the current format, to this new directory")

func goldenMessages() []pprofile.Profiles {
	api := []storetest.Sample{{Stack: "main;serve;sys_read", Value: 30, Thread: "http", PID: 10}, {Stack: "main;?", Value: 10, Thread: "gc", PID: 10}}
	db := []storetest.Sample{{Stack: "main;query", Value: 200, Thread: "sql", PID: 20}}
	return []pprofile.Profiles{
		storetest.Message(storetest.Profile{Service: "api", Start: epoch, ID: [16]byte{1}, Samples: api}, storetest.Profile{Service: "db", Start: epoch, Samples: db}),
		storetest.Message(storetest.Profile{Service: "api", Start: numbered(1).Start, ID: [16]byte{2}, Samples: api}),
		storetest.Message(storetest.Profile{Service: "db", Type: "off_cpu", Start: numbered(2).Start, Attributes: map[string]string{"profile.name": "wait"}, Samples: db}),
	}
}

func TestTheFirstFormatOpensWhole(t *testing.T) {
	if *writeGolden != "" {
		require.NoDirExists(t, *writeGolden)
		s := openStore(t, t.TempDir(), Options{})
		s.now = epoch
		for _, pd := range goldenMessages() {
			s.addMessage(pd)
		}
		// One file is sealed and has a replacement beside it, and the other is as a crash leaves it.
		require.NoError(t, s.finish(s.streams[streamKey{sampleType: SampleType{"cpu", "nanoseconds"}}]))
		writeReplacement(t, s.dir, segmentFiles(t, s.dir)[0], 3, s.segments[0].id)
		require.NoError(t, os.CopyFS(*writeGolden, os.DirFS(s.dir)))
		require.NoError(t, os.Remove(filepath.Join(*writeGolden, lockFile)))
	}
	s := openStore(t, copyDir(t, goldenDir), Options{})
	cpu := sums{"api main;serve;sys_read": 60, "api main;?": 20, "db main;query": 200}
	assert.Equal(t, cpu, s.fold(all("cpu")))
	assert.Equal(t, cpu, foldFiles(t, s.dir, "cpu"))
	assert.Equal(t, sums{"db main;query": 200}, s.fold(all("off_cpu", equals("profile.name", "wait"))))
	assert.Equal(t, sums{"api main;?": 20}, s.fold(all("cpu", equals("thread.name", "gc"), equals("process.pid", "10"), equals("host.name", "node-1"))))
	later := all("cpu")
	later.From = numbered(1).Start
	assert.Equal(t, sums{"api main;serve;sys_read": 30, "api main;?": 10}, s.fold(later))
	assert.Equal(t, []Holding{
		{SampleType{"cpu", "nanoseconds"}, 3, epoch.Local(), numbered(2).Start.Local()},
		{SampleType{"off_cpu", "nanoseconds"}, 1, numbered(2).Start.Local(), numbered(3).Start.Local()},
	}, s.Holdings())
	for _, pd := range goldenMessages() {
		assert.Zero(t, s.addMessage(pd).Stored, "a retry is recognised across an upgrade")
	}
	assert.Empty(t, s.damage)
	for _, seg := range s.segments {
		assert.True(t, seg.written.Equal(epoch), seg.name)
	}
}

func copyDir(t testing.TB, dir string) string {
	t.Helper()
	out := t.TempDir()
	require.NoError(t, os.CopyFS(out, os.DirFS(dir)))
	return out
}

type fileState struct {
	content  string
	modified time.Time
}

func snapshot(t *testing.T, dir string) map[string]fileState {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	out := map[string]fileState{}
	for _, e := range entries {
		info, err := e.Info()
		require.NoError(t, err)
		out[e.Name()] = fileState{string(readFile(t, filepath.Join(dir, e.Name()))), info.ModTime()}
	}
	return out
}

func TestAStoreThatCannotBeReadIsLeftUntouched(t *testing.T) {
	newerSegment := new(framer).appendMember(nil, kindHeader, flagCommit, header{version: 2, sequence: 9}.marshal(), nil)
	for name, test := range map[string]struct {
		files map[string]string
		want  string
	}{
		"newer store":   {map[string]string{versionFile: fmt.Sprintf(versionText, 2)}, "format version 2, and this binary reads up to version 1"},
		"newer segment": {map[string]string{"x-20260101T000000Z-000009.pb.gz": string(newerSegment), lockFile: ""}, "format version 2"},
		"no version":    {map[string]string{versionFile: "?"}, "names no format version"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := copyDir(t, goldenDir)
			for file, content := range test.files {
				require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
			}
			before := snapshot(t, dir)
			_, err := Open(dir, Options{MaxSize: 1})
			require.ErrorContains(t, err, test.want)
			assert.Equal(t, before, snapshot(t, dir))
		})
	}
}

// This is the room that later releases have without a new version.
func TestUnknownMembersFieldsAndFilesAreSkipped(t *testing.T) {
	s := openStore(t, t.TempDir(), Options{})
	s.add(numbered(0))
	dir := copyDir(t, s.dir)
	file, unknown := segmentFiles(t, dir)[0], putString(nil, 1500, "from the future")
	var frames framer
	b := frames.appendMember(readFile(t, file), 99, 0x80, []byte("anything"), unknown)
	b = frames.appendMember(b, kindDictionary, 0, unknown, unknown)
	b = frames.appendMember(b, kindSamples, flagCommit, unknown, unknown)
	require.NoError(t, os.WriteFile(file, b, 0o600))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "rollups"), os.DirFS(goldenDir)))

	s = openStore(t, dir, Options{})
	assert.Equal(t, sumsOf(0), s.fold(all("cpu")))
	assert.Empty(t, s.damage)
}
