//go:build linux && (amd64 || arm64)

package perfreceiver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestAGlobInTheWrongLetterCaseGivesOneWarning(t *testing.T) {
	top := testbed.NewCgroup(t)
	secret := top.Child("Secret.service")
	a := startAgent(t, top, func(c *Config) { c.Cgroups.Exclude = []string{top.Path + "/secret.*", top.Path + "/later"} })
	warnings := a.logs.FilterMessageSnippet("cgroups::exclude matches no cgroup").All()
	require.Len(t, warnings, 1)
	assert.Equal(t, map[string]any{"glob": top.Path + "/secret.*", "cgroup": secret.Path}, warnings[0].ContextMap())
}
