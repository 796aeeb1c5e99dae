package otlpprofile

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// FromPprof fills the empty scope dst with one profile per sample type of src,
// in src's order. d must be the dictionary of dst's message. On an error,
// neither has been changed.
func FromPprof(src *profile.Profile, d *Dictionary, dst pprofile.ScopeProfiles) error {
	if err := checkPprof(src); err != nil {
		return fmt.Errorf("invalid pprof profile: %w", err)
	}
	scope := dst.Scope().Attributes()
	order := scope.PutEmptySlice(keySampleTypeOrder)
	for i := range src.SampleType {
		order.AppendEmpty().SetInt(int64(i))
	}
	if src.DefaultSampleType != "" {
		scope.PutStr(keyDefaultSampleType, validText(src.DefaultSampleType))
	}

	attributes := profileAttributes(src, d)
	columns := make([]pprofile.SampleSlice, len(src.SampleType))
	for i, t := range src.SampleType {
		p := dst.Profiles().AppendEmpty()
		setValueType(p.SampleType(), t, d)
		setValueType(p.PeriodType(), src.PeriodType, d)
		p.SetPeriod(src.Period)
		p.SetTime(pcommon.Timestamp(src.TimeNanos))
		p.SetDurationNano(uint64(src.DurationNanos))
		p.AttributeIndices().Append(attributes...)
		columns[i] = p.Samples()
		columns[i].EnsureCapacity(len(src.Sample))
	}

	locations := addLocations(src, d)
	var stack, labels []int32
	for _, s := range src.Sample {
		stack = stack[:0]
		for _, l := range s.Location {
			stack = append(stack, locations[l])
		}
		stackIndex := d.Stack(stack)
		labels = appendSampleAttributes(labels[:0], s, d)
		for i, value := range s.Value {
			out := columns[i].AppendEmpty()
			out.SetStackIndex(stackIndex)
			out.AttributeIndices().Append(labels...)
			out.Values().Append(value)
		}
	}
	return nil
}

func checkPprof(p *profile.Profile) error {
	switch {
	case len(p.SampleType) == 0:
		return errors.New("it has no sample type")
	case p.TimeNanos < 0 || p.DurationNanos < 0 || p.DurationNanos > math.MaxInt64-p.TimeNanos:
		return fmt.Errorf("time %d with duration %d is outside the years 1970 to 2262", p.TimeNanos, p.DurationNanos)
	}
	return p.CheckValid()
}

func setValueType(dst pprofile.ValueType, src *profile.ValueType, d *Dictionary) {
	if src != nil {
		dst.SetTypeStrindex(d.String(src.Type))
		dst.SetUnitStrindex(d.String(src.Unit))
	}
}

func profileAttributes(p *profile.Profile, d *Dictionary) []int32 {
	var out []int32
	if len(p.Comments) > 0 {
		out = append(out, d.stringsAttribute(keyComment, p.Comments))
	}
	text := func(key, value string) {
		if value != "" {
			out = append(out, d.StringAttribute(key, value))
		}
	}
	text(keyDocURL, p.DocURL)
	text(keyDropFrames, p.DropFrames)
	text(keyKeepFrames, p.KeepFrames)
	return out
}

func addMapping(m *profile.Mapping, d *Dictionary) int32 {
	var attributes []int32
	if m.BuildID != "" {
		// pprof does not say which kind it has. Go's are not hexadecimal.
		key := keyBuildIDGNU
		if strings.Trim(m.BuildID, "0123456789abcdefABCDEF") != "" {
			key = keyBuildIDGo
		}
		attributes = append(attributes, d.StringAttribute(key, m.BuildID))
	}
	flag := func(key string, set bool) {
		if set {
			attributes = append(attributes, d.BoolAttribute(key, true))
		}
	}
	flag(keyHasFunctions, m.HasFunctions)
	flag(keyHasFilenames, m.HasFilenames)
	flag(keyHasLineNumbers, m.HasLineNumbers)
	flag(keyHasInlineFrames, m.HasInlineFrames)
	return d.Mapping(Mapping{Start: m.Start, Limit: m.Limit, Offset: m.Offset, File: m.File, Attributes: attributes})
}

func addLocations(p *profile.Profile, d *Dictionary) map[*profile.Location]int32 {
	// Mappings go first and in order, because pprof takes the first for the main binary.
	mappings := make(map[*profile.Mapping]int32, len(p.Mapping))
	for _, m := range p.Mapping {
		mappings[m] = addMapping(m, d)
	}
	functions := make(map[*profile.Function]int32, len(p.Function))
	for _, f := range p.Function {
		functions[f] = d.Function(Function{Name: f.Name, SystemName: f.SystemName, File: f.Filename, StartLine: f.StartLine})
	}
	locations := make(map[*profile.Location]int32, len(p.Location))
	var lines []Line
	for _, l := range p.Location {
		lines = lines[:0]
		for _, line := range l.Line {
			lines = append(lines, Line{Function: functions[line.Function], Line: line.Line, Column: line.Column})
		}
		out := Location{Mapping: mappings[l.Mapping], Address: l.Address, Lines: lines}
		if l.IsFolded {
			out.Attributes = []int32{d.BoolAttribute(keyIsFolded, true)}
		}
		locations[l] = d.Location(out)
	}
	return locations
}

// appendSampleAttributes appends a sample's labels in the order of their keys.
// A key with several values becomes one list.
func appendSampleAttributes(dst []int32, s *profile.Sample, d *Dictionary) []int32 {
	for _, key := range sortedKeys(s.Label) {
		if values := s.Label[key]; len(values) == 1 {
			dst = append(dst, d.StringAttribute(key, values[0]))
		} else if len(values) > 1 {
			dst = append(dst, d.stringsAttribute(key, values))
		}
	}
	for _, key := range sortedKeys(s.NumLabel) {
		values, units := s.NumLabel[key], s.NumUnit[key]
		unit := func(i int) string {
			if i < len(units) {
				return units[i]
			}
			return ""
		}
		// An attribute has one unit, so each run of equal units is one attribute.
		for start, end := 0, 0; start < len(values); start = end {
			for end < len(values) && unit(end) == unit(start) {
				end++
			}
			if end-start == 1 {
				dst = append(dst, d.IntAttribute(key, values[start], unit(start)))
			} else {
				dst = append(dst, d.intsAttribute(key, values[start:end], unit(start)))
			}
		}
	}
	return dst
}

func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
