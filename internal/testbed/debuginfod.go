package testbed

import (
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

// SplitDebug strips a program, and moves what it strips to a file that the program then links to.
func SplitDebug(t testing.TB, program, debug string) {
	t.Helper()
	Run(t, "mkdir", "-p", filepath.Dir(debug))
	Run(t, "objcopy", "--only-keep-debug", program, debug)
	Run(t, "objcopy", "--strip-all", "--add-gnu-debuglink="+debug, program)
}

// BuildID returns a file's GNU build id.
func BuildID(t testing.TB, path string) string {
	t.Helper()
	match := regexp.MustCompile(`Build ID: (\w+)`).FindStringSubmatch(Run(t, "readelf", "-n", path))
	require.NotNil(t, match, "%s has no build id", path)
	return match[1]
}

// Debuginfod runs elfutils' server on a directory, with no upstream, and returns
// its URL once it has these build ids. It has no option to listen on loopback alone.
func Debuginfod(t testing.TB, directory string, buildIDs ...string) string {
	t.Helper()
	Run(t, "debuginfod", "--version")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	require.NoError(t, listener.Close())

	server := exec.Command("debuginfod", "-F", "-d", ":memory:", "-c", "1", "-p", fmt.Sprint(port), directory)
	server.Env = []string{"HOME=" + t.TempDir()}
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait() // it reports the signal
	})
	url, client := fmt.Sprintf("http://127.0.0.1:%d", port), http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, id := range buildIDs {
		WaitFor(t, "debuginfod to find "+id, func() bool {
			response, err := client.Get(url + "/buildid/" + id + "/debuginfo")
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
	return url
}
