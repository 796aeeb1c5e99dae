package delta

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

func TestARuleMatchesInAnyLetterCase(t *testing.T) {
	tables, p := otlpprofile.Tables{ProfilesDictionary: pprofile.NewProfilesDictionary()}, pprofile.NewProfile()
	tables.StringTable().Append("", "alloc_space", "bytes")
	p.SampleType().SetTypeStrindex(1)
	p.SampleType().SetUnitStrindex(2)
	assert.True(t, isCumulative(tables, p, []Rule{{Type: "Alloc_Space", Unit: "BYTES"}}))
	assert.False(t, isCumulative(tables, p, []Rule{{Type: "Alloc_Space", Unit: "Count"}}))
}
