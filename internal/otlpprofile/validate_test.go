package otlpprofile

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// valid is a message with one entry in each table.
type valid struct {
	pprofile.ProfilesDictionary
	pd      pprofile.Profiles
	scope   pprofile.ScopeProfiles
	profile pprofile.Profile
	sample  pprofile.Sample
}

func newValid() valid {
	pd, d, scope := newMessage()
	p := scope.Profiles().AppendEmpty()
	s := p.Samples().AppendEmpty()
	line := Line{Function: d.Function(Function{Name: "main"})}
	s.SetStackIndex(d.Stack([]int32{d.Location(Location{Mapping: d.Mapping(Mapping{File: "a.out"}), Lines: []Line{line}})}))
	s.SetLinkIndex(d.Link(pcommon.TraceID{1}, pcommon.SpanID{1}))
	s.AttributeIndices().Append(d.StringAttribute("k", "v"))
	s.Values().Append(1)
	return valid{pd.Dictionary(), pd, scope, p, s}
}

func TestValidateNamesThePlace(t *testing.T) {
	require.NoError(t, Validate(newValid().pd))
	require.NoError(t, Validate(pprofile.NewProfiles()))
	const profile = "resource_profiles[0].scope_profiles[0].profiles[0]."
	for want, spoil := range map[string]func(valid){
		"dictionary.string_table[0]: must be the zero value": func(v valid) { v.StringTable().SetAt(0, "x") },
		"attribute_table[0]":                  func(v valid) { v.AttributeTable().At(0).Value().SetInt(0) },
		"mapping_table[0]":                    func(v valid) { v.MappingTable().At(0).SetMemoryLimit(1) },
		"function_table[0]":                   func(v valid) { v.FunctionTable().At(0).SetNameStrindex(1) },
		"location_table[0]":                   func(v valid) { v.LocationTable().At(0).SetAddress(1) },
		"stack_table[0]":                      func(v valid) { v.StackTable().At(0).LocationIndices().Append(1) },
		"link_table[0]":                       func(v valid) { v.LinkTable().At(0).SetSpanID(pcommon.SpanID{1}) },
		"string_table[1]: text is not valid":  func(v valid) { v.StringTable().SetAt(1, "\xff") },
		"attribute_table[1].key_strindex":     func(v valid) { v.AttributeTable().At(1).SetKeyStrindex(99) },
		"attribute_table[1].unit_strindex":    func(v valid) { v.AttributeTable().At(1).SetUnitStrindex(-1) },
		"attribute_table[1].value: text":      func(v valid) { v.AttributeTable().At(1).Value().SetEmptySlice().AppendEmpty().SetStr("\xff") },
		"mapping_table[1].filename_strindex":  func(v valid) { v.MappingTable().At(1).SetFilenameStrindex(99) },
		"mapping_table[1].attribute_indices":  func(v valid) { v.MappingTable().At(1).AttributeIndices().Append(2) },
		"function_table[1].name_strindex":     func(v valid) { v.FunctionTable().At(1).SetNameStrindex(99) },
		"function_table[1].system_name":       func(v valid) { v.FunctionTable().At(1).SetSystemNameStrindex(99) },
		"function_table[1].filename_strindex": func(v valid) { v.FunctionTable().At(1).SetFilenameStrindex(99) },
		"location_table[1].mapping_index":     func(v valid) { v.LocationTable().At(1).SetMappingIndex(2) },
		"location_table[1].attribute_indices": func(v valid) { v.LocationTable().At(1).AttributeIndices().Append(2) },
		"location_table[1].lines[0].function": func(v valid) { v.LocationTable().At(1).Lines().At(0).SetFunctionIndex(2) },
		"stack_table[1].location_indices":     func(v valid) { v.StackTable().At(1).LocationIndices().Append(2) },
		`resource.attributes: key "k"`:        func(v valid) { v.pd.ResourceProfiles().At(0).Resource().Attributes().PutStr("k", "\xff") },
		"scope_profiles[0].scope: text":       func(v valid) { v.scope.Scope().SetName("\xff") },
		profile + "sample_type.type_strindex": func(v valid) { v.profile.SampleType().SetTypeStrindex(99) },
		profile + "sample_type.unit_strindex": func(v valid) { v.profile.SampleType().SetUnitStrindex(99) },
		profile + "period_type.type_strindex": func(v valid) { v.profile.PeriodType().SetTypeStrindex(99) },
		profile + "period_type.unit_strindex": func(v valid) { v.profile.PeriodType().SetUnitStrindex(99) },
		profile + "attribute_indices":         func(v valid) { v.profile.AttributeIndices().Append(2) },
		profile + "time_unix_nano":            func(v valid) { v.profile.SetTime(1); v.profile.SetDurationNano(math.MaxInt64) },
		"samples[0].link_index":               func(v valid) { v.sample.SetLinkIndex(2) },
		"samples[0].attribute_indices":        func(v valid) { v.sample.AttributeIndices().Append(-1) },
		"1 values do not match 2 timestamps":  func(v valid) { v.sample.TimestampsUnixNano().Append(1, 2) },
		"samples[1].values: a sample needs":   func(v valid) { v.profile.Samples().AppendEmpty() },
		profile + "samples[0].stack_index: index 999 is outside stack_table, which has 2 entries": func(v valid) { v.sample.SetStackIndex(999) },
		"nested more than 32 deep": func(v valid) {
			value := v.AttributeTable().At(1).Value()
			for range maxValueDepth + 1 {
				value = value.SetEmptySlice().AppendEmpty()
			}
		},
	} {
		v := newValid()
		spoil(v)
		assert.ErrorContains(t, Validate(v.pd), want)
	}
}

func FuzzWhatValidatesConverts(f *testing.F) {
	seed, err := new(pprofile.ProtoMarshaler).MarshalProfiles(newValid().pd)
	require.NoError(f, err)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		pd, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(data)
		if err != nil || Validate(pd) != nil {
			return
		}
		for _, rp := range pd.ResourceProfiles().All() {
			for _, scope := range rp.ScopeProfiles().All() {
				require.NoError(t, ToPprof(pd.Dictionary(), scope).CheckValid())
			}
		}
	})
}
