package viewer

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// TestThePagesLogic runs the JavaScript tests in unit. They import the page's modules that need no browser.
func TestThePagesLogic(t *testing.T) {
	testbed.NeedTool(t, "node")
	if exec.Command("node", "--eval", `require("node:test")`).Run() != nil {
		testbed.Lacks(t, "Node.js 18 or later")
	}
	files, err := filepath.Glob("unit/*.js")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		// Go's test cache knows only of the files that the test itself has opened.
		_, err := os.ReadFile(file)
		require.NoError(t, err)
		if !strings.HasSuffix(file, ".test.js") {
			continue
		}
		t.Run(filepath.Base(file), func(t *testing.T) {
			node := exec.Command("node", file)
			node.Env = append(os.Environ(), "TZ=Europe/Berlin")
			out, err := node.CombinedOutput()
			assert.NoError(t, err, "%s", out)
		})
	}
}
