package scrape

import (
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	cpuProfile = "cpu"
	// maxTypeBytes is for a type's name, and for its unit.
	maxTypeBytes = 128
)

// usualType is a sample type that queries add up across services.
type usualType struct {
	// units has the usual one first.
	units []string
	// profiles are those of Go's that have it.
	profiles []string
}

var (
	timeUnits  = []string{"nanoseconds", "microseconds", "milliseconds", "seconds"}
	countUnits = []string{"count"}
	byteUnits  = []string{"bytes"}

	heapProfiles       = []string{"heap", "allocs"}
	contentionProfiles = []string{"block", "mutex"}
	// goProfiles are the names that a pod can choose, or that mean one thing. An operator's own may hold any type.
	goProfiles = slices.Concat([]string{cpuProfile, "goroutine", "threadcreate"}, heapProfiles, contentionProfiles)

	usualTypes = map[string]usualType{
		"cpu":           {timeUnits, []string{cpuProfile}},
		"samples":       {countUnits, []string{cpuProfile}},
		"alloc_objects": {countUnits, heapProfiles},
		"alloc_space":   {byteUnits, heapProfiles},
		"inuse_objects": {countUnits, heapProfiles},
		"inuse_space":   {byteUnits, heapProfiles},
		"contentions":   {countUnits, contentionProfiles},
		"delay":         {timeUnits, contentionProfiles},
		"goroutine":     {countUnits, []string{"goroutine"}},
		"threadcreate":  {countUnits, []string{"threadcreate"}},
		"off_cpu":       {timeUnits, nil},
	}
)

// isMisplaced reports whether a type has a usual name, and cannot be what that name means.
func isMisplaced(t otlpprofile.ValueType, profile string) bool {
	usual, isUsual := usualTypes[t.Type]
	return isUsual && (!slices.Contains(usual.units, t.Unit) || slices.Contains(goProfiles, profile) && !slices.Contains(usual.profiles, profile))
}

// checkTypes renames a profile's misplaced types, and reports whether it is to be kept. seen has the answer's earlier sample types.
func (j *job) checkTypes(m *message, p pprofile.Profile, seen map[otlpprofile.ValueType]bool, now time.Time) bool {
	for _, v := range []pprofile.ValueType{p.SampleType(), p.PeriodType()} {
		t := m.tables.ValueType(v)
		if max(len(t.Type), len(t.Unit)) > maxTypeBytes {
			m.correct(TypeDropped, 1, "the type %.64q has a name or unit of over %d bytes, and was dropped", t.Type, maxTypeBytes)
			return false
		}
		if isMisplaced(t, j.profile.Name) {
			name := otlpprofile.ExportedPrefix + t.Type
			v.SetTypeStrindex(m.dictionary.String(name))
			m.correct(TypeRenamed, 1, "the type %q does not belong there or has the wrong unit, and became %s", t.Type+"/"+t.Unit, name)
		}
	}
	t := m.tables.ValueType(p.SampleType())
	usual, isUsual := usualTypes[t.Type]
	switch {
	case seen[t]:
		m.correct(TypeDropped, 1, "the type %q is there twice, and only one was kept", t.Type+"/"+t.Unit)
		return false
	case (!isUsual || t.Unit != usual.units[0]) && !j.tenant.admit(t, now):
		m.correct(TypeDropped, 1, "the type %q was dropped, since the service already has %d of its own", t.Type+"/"+t.Unit, maxOwnTypes)
		return false
	}
	seen[t] = true
	return true
}

// dropNegatives keeps a level or a CPU time from cancelling another service's. Other deltas can truly be negative.
func (m *message) dropNegatives(p pprofile.Profile, temporality string) {
	name := m.tables.Text(p.SampleType().TypeStrindex())
	if temporality != otlpprofile.Gauge && !slices.Contains(usualTypes[name].profiles, cpuProfile) {
		return
	}
	before := p.Samples().Len()
	p.Samples().RemoveIf(func(s pprofile.Sample) bool { return otlpprofile.SampleValue(s) < 0 })
	if dropped := before - p.Samples().Len(); dropped > 0 {
		m.correct(NegativeDropped, dropped, "samples with a negative value of %q were dropped", name)
	}
}
