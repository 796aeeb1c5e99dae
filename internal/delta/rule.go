package delta

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// Rule picks out cumulative profiles by their sample type.
type Rule struct {
	// Unit may be empty, for any. Letter case is ignored in both.
	Type, Unit string
	// WithDuration also takes profiles that have one. From Go, those are deltas already.
	WithDuration bool
}

// isCumulative trusts a profile's own mark before any rule.
func isCumulative(t otlpprofile.Tables, p pprofile.Profile, rules []Rule) bool {
	if mark := t.AttributeText(p.AttributeIndices(), otlpprofile.KeyTemporality); mark != "" {
		return mark == otlpprofile.Cumulative
	}
	// godeltaprof's profiles differ from the runtime's in nothing but their names.
	if strings.HasPrefix(t.AttributeText(p.AttributeIndices(), otlpprofile.KeyName), "delta_") {
		return false
	}
	sample := t.ValueType(p.SampleType())
	return slices.ContainsFunc(rules, func(r Rule) bool {
		return strings.EqualFold(r.Type, sample.Type) && (r.Unit == "" || strings.EqualFold(r.Unit, sample.Unit)) && (r.WithDuration || p.DurationNano() == 0)
	})
}
