package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheTaggedCommitHasThePlainVersion(t *testing.T) {
	for module, want := range map[string]string{
		"v1.2.0": "1.2.0", "(devel)": "1.2.0", "v1.2.0+dirty": "1.2.0+dirty",
		"v0.0.0-20261225170000-0123456789ab":         "1.2.0+0123456789ab",
		"v1.1.1-0.20261225170000-0123456789ab+dirty": "1.2.0+0123456789ab.dirty",
	} {
		assert.Equal(t, want, versionOf("1.2.0", module), module)
	}
}
