package otlpprofile

import (
	"fmt"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// Resolve returns a message that passed Validate with the values of its
// attribute table spelled out, where they were sent as indices into the string
// table. It returns pd itself if there are none, and never changes it.
//
// pdata shows such a value as empty and has no accessor for the index. It does
// resolve those of a resource as it decodes, so the values take that way round.
func Resolve(pd pprofile.Profiles) (pprofile.Profiles, error) {
	table := pd.Dictionary().AttributeTable()
	var suspects []int
	for i := 1; i < table.Len(); i++ {
		if mayHideIndex(table.At(i).Value()) {
			suspects = append(suspects, i)
		}
	}
	if len(suspects) == 0 {
		return pd, nil
	}
	carrier := pprofile.NewProfiles()
	pd.Dictionary().StringTable().CopyTo(carrier.Dictionary().StringTable())
	values := carrier.ResourceProfiles().AppendEmpty().Resource().Attributes().PutEmptySlice("values")
	for _, i := range suspects {
		table.At(i).Value().CopyTo(values.AppendEmpty())
	}
	encoded, err := new(pprofile.ProtoMarshaler).MarshalProfiles(carrier)
	if err == nil {
		carrier, err = new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(encoded)
	}
	if err != nil {
		return pd, fmt.Errorf("dictionary.attribute_table: a value refers to no entry of string_table: %w", err)
	}
	out := pprofile.NewProfiles()
	pd.CopyTo(out)
	resolved, _ := carrier.ResourceProfiles().At(0).Resource().Attributes().Get("values")
	for j, v := range resolved.Slice().All() {
		v.CopyTo(out.Dictionary().AttributeTable().At(suspects[j]).Value())
	}
	return out, nil
}

func mayHideIndex(v pcommon.Value) bool {
	switch v.Type() {
	case pcommon.ValueTypeEmpty:
		return true
	case pcommon.ValueTypeSlice:
		for _, item := range v.Slice().All() {
			if mayHideIndex(item) {
				return true
			}
		}
	case pcommon.ValueTypeMap:
		for key, item := range v.Map().All() {
			if key == "" || mayHideIndex(item) {
				return true
			}
		}
	}
	return false
}
