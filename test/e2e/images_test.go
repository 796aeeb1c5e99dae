//go:build e2e && linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/tools/image/ociimage"
)

const (
	// agentImage is what the chart and the Nomad job name by default.
	agentImage    = "localhost/otelcol-perf:0.1.0"
	workloadImage = "localhost/workload:1.2.3"
	pauseImage    = "localhost/pause:1"
	// busy are arguments for the stacks program: work with no frame pointers, for longer than any test.
	busy = `"plain", "3600000"`
)

// images has the archives, and the programs that are in them.
type images struct{ agent, workload, pause, agentProgram, stacksProgram string }

func buildImages(t *testing.T) images {
	dir := t.TempDir()
	built := images{agent: filepath.Join(dir, "agent.tar"), agentProgram: testbed.Agent(t, dir), stacksProgram: testbed.Stacks(t, "gcc", "-static")}
	testbed.Run(t, "go", "run", "../../tools/image", "-name", agentImage, "-o", built.agent, built.agentProgram)

	server := filepath.Join(dir, "server")
	testbed.Run(t, "env", "CGO_ENABLED=0", "go", "build", "-o", server, "../../internal/testbed/pprofserver")
	file := func(path, source string) ociimage.File {
		data, err := os.ReadFile(source)
		require.NoError(t, err)
		return ociimage.File{Path: path, Mode: 0o755, Data: data}
	}
	pack := func(name string, entrypoint []string, files ...ociimage.File) string {
		archive, err := os.CreateTemp(dir, "*.tar")
		require.NoError(t, err)
		defer archive.Close()
		image := ociimage.Image{Name: name, Entrypoint: entrypoint, Platforms: []ociimage.Platform{{Architecture: runtime.GOARCH, Files: files}}}
		require.NoError(t, image.Write(archive))
		return archive.Name()
	}
	built.workload = pack(workloadImage, []string{"/stacks"}, file("/stacks", built.stacksProgram), file("/server", server))
	built.pause = pack(pauseImage, []string{"/pause", "nap", "3600", "1000"}, file("/pause", testbed.GoWorkload(t)))
	return built
}
