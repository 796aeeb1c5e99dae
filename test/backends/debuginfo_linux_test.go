package backends

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/testbed/fakebackend"
)

const uploading = noQueue + ", debuginfo: {upload: true}"

func read(t *testing.T, path string) ([]byte, objfile.BuildIDs) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file, err := objfile.NewFile(bytes.NewReader(data), int64(len(data)))
	require.NoError(t, err)
	return data, file.BuildIDs
}

func (r *running) waitForFiles(outcome string, n int64) {
	r.t.Helper()
	testbed.WaitFor(r.t, outcome, func() bool { return r.count("parca_debuginfo_files") >= n })
	require.Equal(r.t, n, r.count("parca_debuginfo_files", outcome))
}

func TestAProfiledFileIsUploadedOnce(t *testing.T) {
	program := testbed.GoWorkload(t)
	data, ids := read(t, program)
	profile := func() pprofile.Profiles { return fakebackend.UnnamedFrame("api", program, ids, os.Getpid(), 0x1234) }
	for _, signed := range []bool{false, true} {
		server := parca.serve(t, "", nil)
		if signed {
			server.UseSignedURLs(t)
		}
		off := parca.start(t, server.Address, noQueue, nil)
		off.send(profile())
		off.stop()
		require.Empty(t, server.Files())
		frame := server.Profiles()[0].Location[0]
		assert.Empty(t, frame.Line, "Parca names only frames without lines")
		assert.Equal(t, ids.GNU, frame.Mapping.BuildID)

		r := parca.start(t, server.Address, uploading+", headers: {authorization: secret}", nil)
		for range 3 {
			r.send(profile())
			r.waitForFiles("uploaded", 1)
		}
		r.stop()
		assert.EqualValues(t, 1, r.count("parca_debuginfo_files"))
		assert.True(t, bytes.Equal(data, server.Files()[ids.GNU]))

		another := parca.start(t, server.Address, uploading, nil)
		another.send(profile())
		another.waitForFiles("not_wanted", 1)
	}
}

func TestADeletedProgramIsUploadedUnderAnIDThatIsNoPath(t *testing.T) {
	program := testbed.GoWorkload(t, "-ldflags=-B none -buildid=../../x")
	data, ids := read(t, program)
	process := exec.Command(program, "nap", "1", "3600000")
	require.NoError(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	require.NoError(t, os.Remove(program))

	server := parca.serve(t, "", nil)
	r := parca.start(t, server.Address, uploading, nil)
	r.send(fakebackend.UnnamedFrame("api", program, ids, process.Process.Pid, 0x1234))
	r.waitForFiles("uploaded", 1)
	id := server.Profiles()[0].Mapping[0].BuildID
	assert.Equal(t, fmt.Sprintf("%x", "../../x"), id)
	assert.True(t, bytes.Equal(data, server.Files()[id]))
}

func TestNothingButTheProfiledFileIsUploaded(t *testing.T) {
	program := testbed.CWorkload(t, "profiled", "-Wl,--build-id=0x0123456789abcdef")
	data, ids := read(t, program)
	stripped := testbed.CWorkload(t, "profiled", "-s")
	_, strippedIDs := read(t, stripped)

	// The files of a process with the pid 1, under a root_path of the test's own.
	node := t.TempDir()
	root := filepath.Join(node, "proc/1/root")
	testbed.Copy(t, stripped, root+"/stripped")
	testbed.Copy(t, testbed.CWorkload(t, "other", "-Wl,--build-id=0x0123456789abcdef"), root+"/same-id")
	require.NoError(t, os.WriteFile(root+"/secret", []byte("a password"), 0o600))
	require.NoError(t, os.WriteFile(root+"/large", append(data, make([]byte, 1<<20)...), 0o600))
	_, largeIDs := read(t, root+"/large")
	require.NoError(t, os.Symlink(program, root+"/link"))
	require.NoError(t, unix.Mkfifo(root+"/fifo", 0o600))
	outside, err := filepath.Rel(root, program)
	require.NoError(t, err)

	server := parca.serve(t, "", nil)
	for _, c := range []struct {
		path    string
		ids     objfile.BuildIDs
		outcome string
	}{
		{"/secret", ids, "not_found"},
		{"/same-id", ids, "not_found"},
		{"/link", ids, "not_found"},
		{"/fifo", ids, "not_found"},
		{"/" + outside, ids, "not_found"},
		{program, ids, "not_found"},
		{"/stripped", strippedIDs, "no_symbols"},
		{"/large", largeIDs, "too_large"},
	} {
		r := parca.start(t, server.Address, fmt.Sprintf("%s, debuginfo: {upload: true, root_path: %q, max_file_size_mib: 1}", noQueue, node), nil)
		r.send(fakebackend.UnnamedFrame("api", c.path, c.ids, 1, 0x1234))
		r.waitForFiles(c.outcome, 1)
		assert.Empty(t, server.Files(), c.path)
	}
}
