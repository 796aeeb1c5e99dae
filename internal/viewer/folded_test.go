package viewer

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func TestFoldedStacks(t *testing.T) {
	s := shop(t)
	for query, want := range map[string][]string{
		"": {"main;libstripped.so+0x1001 3000000000", "main;load;parse 36000000000", "main;serve 15000000000", "main;serve;parse;parse;sys_read 72000000000"},
		"service.name=api&view.split=thread.name": {"[no thread.name];main;load;parse 36000000000", "http;main;serve 12000000000", "http;main;serve;parse;parse;sys_read 72000000000"},
		"service.name=db&base.service.name=api&base.thread.name=http": {
			"main;libstripped.so+0x1001 0 3000000000", "main;serve 12000000000 3000000000", "main;serve;parse;parse;sys_read 72000000000 0",
		},
	} {
		assert.Equal(t, want, slices.Sorted(slices.Values(strings.Split(strings.TrimSuffix(s.get("folded?"+query), "\n"), "\n"))), query)
	}
}

func TestAClientThatTakesNoGzipGetsText(t *testing.T) {
	s := shop(t)
	assert.Equal(t, s.get("folded"), testbed.Run(t, "curl", "--silent", s.url+"folded"))
}

func TestANameIsOneFoldedFrameWhateverItHolds(t *testing.T) {
	for name, want := range map[string]string{
		`<b>"a"</b> c`: `<b>"a"</b> c`, "a;b\r\nc 5": `a\x3bb\x0d\x0ac\x205`, "a\u2028\x1b[2J": `a\u2028\x1b[2J`, "a ": `a\x20`,
	} {
		assert.Equal(t, want, foldedName(name))
	}
	rapid.Check(t, func(t *rapid.T) {
		name := foldedName(rapid.StringMatching(`[a1 ;\n\r.é-]{1,8}`).Draw(t, "name"))
		assert.Regexp(t, `^[^;\r\n]+$`, name)
		assert.NotRegexp(t, ` -?\d+$`, name)
	})
}
