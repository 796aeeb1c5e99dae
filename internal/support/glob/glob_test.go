package glob

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGlobs(t *testing.T) {
	for _, test := range []struct {
		glob, value string
		want        bool
	}{
		{"api", "api-2", false},
		{"/system.slice/*", "/system.slice/a/b.service", true},
		{"kworker?0", "kworker/0", true},
		{"pod-[0-4]", "pod-3", true},
		{"pod-[0-4]", "pod-7", false},
		{`/a\x2db*`, `/a\x2db.service`, true},
		{"[!a]*", "api", false},
		{"[!a]*", "db", true},
		{"[!a][!b]", "!c", true},
		{"[^a]*", "db", true},
		{"[[!]x", "!x", true},
		{"[vdso]", "[vdso]", true},
		{"[[]v*", "[vdso]", true},
	} {
		match, err := Compile([]string{test.glob})
		require.NoError(t, err)
		assert.Equal(t, test.want, match(test.value), "%q on %q", test.glob, test.value)
	}
}
