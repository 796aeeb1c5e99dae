package pprofseries

import (
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// kind says whether a backend may add a series' profiles up.
type kind int

const (
	delta kind = iota
	gauge
	cumulative
)

// kindOf judges a profile that has no mark as cumulative_merge does by default.
func kindOf(tables otlpprofile.Tables, p pprofile.Profile) kind {
	switch tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyTemporality) {
	case otlpprofile.Cumulative:
		return cumulative
	case otlpprofile.Delta:
		return delta
	case otlpprofile.Gauge:
		return gauge
	}
	t := tables.ValueType(p.SampleType())
	switch {
	case otlpprofile.IsGaugeType(t.Type):
		return gauge
	case p.DurationNano() > 0 || tables.Text(p.PeriodType().TypeStrindex()) == "cpu":
		return delta
	case strings.HasPrefix(tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyName), "delta_"):
		return delta
	case slices.Contains(otlpprofile.GoCumulativeTypes(), t):
		return cumulative
	}
	return gauge
}

// nameOf returns the name under which both backends' UIs know a profile.
func nameOf(tables otlpprofile.Tables, p pprofile.Profile, periodType string) string {
	name := strings.TrimPrefix(tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyName), "delta_")
	if name == "" {
		name = periodType
	}
	switch name {
	case "cpu":
		if tables.AttributeText(p.AttributeIndices(), otlpprofile.KeyAlsoSampled) == "true" {
			return "scraped_cpu" // process_cpu has this time already.
		}
		return "process_cpu"
	case "heap", "allocs", "space":
		return "memory"
	case "":
		return "unknown"
	}
	return labelName(name)
}
