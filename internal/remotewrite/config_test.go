package remotewrite

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configtls"
)

func TestAttributesAreExcludedInAnyLetterCase(t *testing.T) {
	excluded, err := (&Config{ExcludeAttributes: []string{"Thread.Name", "*.uid"}}).excluded()
	require.NoError(t, err)
	for key, want := range map[string]bool{"thread.name": true, "k8s.pod.UID": true, "thread.id": false} {
		assert.Equal(t, want, excluded(key), key)
	}
}

func TestLocalhostIsPlainInAnyLetterCase(t *testing.T) {
	u, err := ParseEndpoint("LOCALHOST:4040", &configtls.ClientConfig{}, "")
	require.NoError(t, err)
	assert.Equal(t, "http", u.Scheme)
}
