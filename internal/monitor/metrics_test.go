package monitor

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualListsEveryMetricWithItsUnitAndAttributes(t *testing.T) {
	text, err := os.ReadFile("../../docs/metrics.md")
	require.NoError(t, err)
	var listed, defined []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| \\w+ \\| `(.+?)` \\|(.*?)\\|").FindAllStringSubmatch(string(text), -1) {
		listed = append(listed, row[1]+" "+row[2]+" "+strings.Trim(strings.ReplaceAll(row[3], "`", ""), " "))
	}
	for _, m := range all {
		defined = append(defined, m.Name+" "+m.Unit+" "+strings.Join(m.Keys, ", "))
	}
	assert.ElementsMatch(t, defined, listed)
}
