package otlpprofile

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// maxValueDepth bounds the nesting of lists and maps in an attribute.
const maxValueDepth = 32

var errNotUTF8 = errors.New("text is not valid UTF-8")

// Validate reports the first place where pd breaks the rules of OTLP: an index
// out of range, a table whose entry 0 is not the zero value, text that is not
// UTF-8, or a sample whose values and timestamps do not fit together.
//
// After it returns nil, every index in pd can be followed without a check,
// with one exception: a table that nothing needs may be empty, so index 0 must
// be read as "none" without looking it up.
func Validate(pd pprofile.Profiles) error {
	dict := pd.Dictionary()
	v := validator{
		strings:    table{"string_table", dict.StringTable().Len()},
		attributes: table{"attribute_table", dict.AttributeTable().Len()},
		mappings:   table{"mapping_table", dict.MappingTable().Len()},
		functions:  table{"function_table", dict.FunctionTable().Len()},
		locations:  table{"location_table", dict.LocationTable().Len()},
		stacks:     table{"stack_table", dict.StackTable().Len()},
		links:      table{"link_table", dict.LinkTable().Len()},
	}
	if name := nonZeroTable(dict); name != "" {
		return fmt.Errorf("dictionary.%s[0]: must be the zero value", name)
	}
	if err := v.dictionary(dict); err != nil {
		return fmt.Errorf("dictionary.%w", err)
	}
	for i, rp := range pd.ResourceProfiles().All() {
		if err := v.resource(rp); err != nil {
			return fmt.Errorf("resource_profiles[%d].%w", i, err)
		}
	}
	return nil
}

type validator struct {
	strings, attributes, mappings, functions, locations, stacks, links table
}

type table struct {
	name string
	size int
}

func (t table) has(i int32) bool { return i == 0 || uint(i) < uint(t.size) }

func (t table) check(field string, i int32) error {
	if t.has(i) {
		return nil
	}
	return fmt.Errorf("%s: index %d is outside %s, which has %d entries", field, i, t.name, t.size)
}

func (t table) checkAll(field string, indices pcommon.Int32Slice) error {
	for i := range indices.Len() {
		if index := indices.At(i); !t.has(index) {
			return t.check(field, index)
		}
	}
	return nil
}

// first returns the first error that is not nil.
func first(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// nonZeroTable names a table that has data at index 0, where readers see "none".
func nonZeroTable(d pprofile.ProfilesDictionary) string {
	if t := d.StringTable(); t.Len() > 0 && t.At(0) != "" {
		return "string_table"
	}
	if t := d.AttributeTable(); t.Len() > 0 {
		if a := t.At(0); a.KeyStrindex() != 0 || a.UnitStrindex() != 0 || a.Value().Type() != pcommon.ValueTypeEmpty {
			return "attribute_table"
		}
	}
	if t := d.MappingTable(); t.Len() > 0 {
		if m := t.At(0); m.MemoryStart()|m.MemoryLimit()|m.FileOffset() != 0 || m.FilenameStrindex() != 0 || m.AttributeIndices().Len() != 0 {
			return "mapping_table"
		}
	}
	if t := d.FunctionTable(); t.Len() > 0 {
		if f := t.At(0); f.NameStrindex()|f.SystemNameStrindex()|f.FilenameStrindex() != 0 || f.StartLine() != 0 {
			return "function_table"
		}
	}
	if t := d.LocationTable(); t.Len() > 0 {
		if l := t.At(0); l.MappingIndex() != 0 || l.Address() != 0 || l.Lines().Len() != 0 || l.AttributeIndices().Len() != 0 {
			return "location_table"
		}
	}
	if t := d.StackTable(); t.Len() > 0 && t.At(0).LocationIndices().Len() != 0 {
		return "stack_table"
	}
	if t := d.LinkTable(); t.Len() > 0 && (!t.At(0).TraceID().IsEmpty() || !t.At(0).SpanID().IsEmpty()) {
		return "link_table"
	}
	return ""
}

func (v *validator) dictionary(d pprofile.ProfilesDictionary) error {
	for i, s := range d.StringTable().All() {
		if !utf8.ValidString(s) {
			return fmt.Errorf("string_table[%d]: %w", i, errNotUTF8)
		}
	}
	for i, a := range d.AttributeTable().All() {
		if err := first(v.strings.check("key_strindex", a.KeyStrindex()), v.strings.check("unit_strindex", a.UnitStrindex())); err != nil {
			return fmt.Errorf("attribute_table[%d].%w", i, err)
		}
		if err := checkValue(a.Value(), 0); err != nil {
			return fmt.Errorf("attribute_table[%d].value: %w", i, err)
		}
	}
	for i, m := range d.MappingTable().All() {
		if err := first(
			v.strings.check("filename_strindex", m.FilenameStrindex()),
			v.attributes.checkAll("attribute_indices", m.AttributeIndices()),
		); err != nil {
			return fmt.Errorf("mapping_table[%d].%w", i, err)
		}
	}
	for i, f := range d.FunctionTable().All() {
		if err := first(
			v.strings.check("name_strindex", f.NameStrindex()),
			v.strings.check("system_name_strindex", f.SystemNameStrindex()),
			v.strings.check("filename_strindex", f.FilenameStrindex()),
		); err != nil {
			return fmt.Errorf("function_table[%d].%w", i, err)
		}
	}
	for i, l := range d.LocationTable().All() {
		if err := first(
			v.mappings.check("mapping_index", l.MappingIndex()),
			v.attributes.checkAll("attribute_indices", l.AttributeIndices()),
		); err != nil {
			return fmt.Errorf("location_table[%d].%w", i, err)
		}
		for j, line := range l.Lines().All() {
			if err := v.functions.check("function_index", line.FunctionIndex()); err != nil {
				return fmt.Errorf("location_table[%d].lines[%d].%w", i, j, err)
			}
		}
	}
	for i, s := range d.StackTable().All() {
		if err := v.locations.checkAll("location_indices", s.LocationIndices()); err != nil {
			return fmt.Errorf("stack_table[%d].%w", i, err)
		}
	}
	return nil
}

func (v *validator) resource(rp pprofile.ResourceProfiles) error {
	if err := checkMap(rp.Resource().Attributes(), 0); err != nil {
		return fmt.Errorf("resource.attributes: %w", err)
	}
	for i, sp := range rp.ScopeProfiles().All() {
		scope := sp.Scope()
		if err := first(checkText(scope.Name()), checkText(scope.Version()), checkMap(scope.Attributes(), 0)); err != nil {
			return fmt.Errorf("scope_profiles[%d].scope: %w", i, err)
		}
		for j, p := range sp.Profiles().All() {
			if err := v.profile(p); err != nil {
				return fmt.Errorf("scope_profiles[%d].profiles[%d].%w", i, j, err)
			}
		}
	}
	return nil
}

func (v *validator) profile(p pprofile.Profile) error {
	if err := first(
		v.strings.check("sample_type.type_strindex", p.SampleType().TypeStrindex()),
		v.strings.check("sample_type.unit_strindex", p.SampleType().UnitStrindex()),
		v.strings.check("period_type.type_strindex", p.PeriodType().TypeStrindex()),
		v.strings.check("period_type.unit_strindex", p.PeriodType().UnitStrindex()),
		v.attributes.checkAll("attribute_indices", p.AttributeIndices()),
	); err != nil {
		return err
	}
	if start := uint64(p.Time()); start > math.MaxInt64 || p.DurationNano() > math.MaxInt64-start {
		return fmt.Errorf("time_unix_nano: %d with a duration of %d ns ends after the year 2262", start, p.DurationNano())
	}
	for i, s := range p.Samples().All() {
		if err := v.sample(s); err != nil {
			return fmt.Errorf("samples[%d].%w", i, err)
		}
	}
	return nil
}

func (v *validator) sample(s pprofile.Sample) error {
	values, times := s.Values().Len(), s.TimestampsUnixNano().Len()
	switch {
	case values == 0 && times == 0:
		return errors.New("values: a sample needs a value or a timestamp")
	case values != 0 && times != 0 && values != times:
		return fmt.Errorf("values: %d values do not match %d timestamps", values, times)
	case !v.stacks.has(s.StackIndex()) || !v.links.has(s.LinkIndex()):
		return first(v.stacks.check("stack_index", s.StackIndex()), v.links.check("link_index", s.LinkIndex()))
	}
	return v.attributes.checkAll("attribute_indices", s.AttributeIndices())
}

func checkText(s string) error {
	if !utf8.ValidString(s) {
		return errNotUTF8
	}
	return nil
}

func checkMap(m pcommon.Map, depth int) error {
	for k, v := range m.All() {
		if err := first(checkText(k), checkValue(v, depth)); err != nil {
			return fmt.Errorf("key %.64q: %w", k, err)
		}
	}
	return nil
}

func checkValue(v pcommon.Value, depth int) error {
	if depth > maxValueDepth {
		return fmt.Errorf("nested more than %d deep", maxValueDepth)
	}
	switch v.Type() {
	case pcommon.ValueTypeStr:
		return checkText(v.Str())
	case pcommon.ValueTypeMap:
		return checkMap(v.Map(), depth+1)
	case pcommon.ValueTypeSlice:
		for _, item := range v.Slice().All() {
			if err := checkValue(item, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
