package distribution

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// ocb writes no go.mod here, so the manifest's versions would otherwise pin nothing.
func TestTheManifestNamesTheVersionsThatAreBuilt(t *testing.T) {
	if testbed.InGuest() {
		t.Skip("a guest has no sources")
	}
	manifest, err := os.ReadFile("../../builder-config.yaml")
	require.NoError(t, err)
	module, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)

	components := regexp.MustCompile(`gomod: (\S+ v\S+)`).FindAllStringSubmatch(string(manifest), -1)
	require.NotEmpty(t, components)
	for _, component := range components {
		if !strings.HasPrefix(component[1], "github.com/otelcol-perf/") {
			assert.True(t, strings.Contains(string(module), "\t"+component[1]+"\n"), "go.mod does not require %s", component[1])
		}
	}
	assert.NotRegexp(t, `(?m)^replace`, string(module))
}
