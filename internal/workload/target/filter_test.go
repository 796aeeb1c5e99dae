package target

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGlobs(t *testing.T) {
	for _, c := range []struct {
		glob, path string
		want       bool
	}{
		{"/**", "/", true},
		{"/**", "/a/b", true},
		{"/a/**", "/a", true},
		{"/a/**", "/a/b/c", true},
		{"/a/**", "/ab", false},
		{"/*", "/", false},
		{"/*", "/a", true},
		{"/*", "/a/b", false},
		{"/a/", "/a", true},
		{"/a/", "/a/b/c", true},
		{"/a/", "/ab", false},
		{"/", "/a", false},
		{"/**/", "/", true},
		{"**/*.{service,scope}", "/a/b/c.scope", true},
		{`/system-ceph\x2dosd.slice`, `/system-ceph\x2dosd.slice`, true},
		{`/system-ceph\\x2dosd.slice`, `/system-ceph\x2dosd.slice`, true},
		{"/caf*", "/caf\xe9", true},
	} {
		globs, err := ParseGlobs([]string{c.glob})
		require.NoError(t, err)
		assert.Equal(t, c.want, globs.Match(c.path), "%s on %s", c.glob, c.path)
	}
}

func TestOnlyAGlobThatFailsByItsLetterCaseIsMiscased(t *testing.T) {
	globs := Globs{"/System.slice/**", "/*/networkmanager.service", "/system.slice/*", "/later/**", "/batch"}
	paths := []string{"/", "/Batch", "/batch", "/system.slice", "/system.slice/NetworkManager.service"}
	assert.Equal(t, map[string]string{"/System.slice/**": "/system.slice", "/*/networkmanager.service": "/system.slice/NetworkManager.service"}, globs.Miscased(paths))
}
