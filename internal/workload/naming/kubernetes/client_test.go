package kubernetes

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheNodeIsAskedForAsKubernetesSpellsIt(t *testing.T) {
	t.Setenv(nodeVariable, "Worker-2\n")
	for configured, want := range map[string]string{" Worker-1 ": "worker-1", "": "worker-2"} { //nolint:gocritic // the spaces are what is tested
		_, node, err := Options{Node: configured, Endpoint: "https://api.invalid"}.connect()
		require.NoError(t, err)
		assert.Equal(t, want, node)
	}
}
