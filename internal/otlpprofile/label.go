package otlpprofile

import (
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Label is an attribute as pprof can hold it: text, or an integer with a unit.
type Label struct {
	Key   string
	Str   string
	Num   int64
	Unit  string
	IsNum bool
}

// Text returns the label's value as text.
func (l Label) Text() string {
	if l.IsNum {
		return strconv.FormatInt(l.Num, 10)
	}
	return l.Str
}

// AppendLabels appends the labels that stand for one attribute. A list gives
// one label per item, and a value that is not an integer becomes text.
func AppendLabels(dst []Label, key string, v pcommon.Value, unit string) []Label {
	switch v.Type() {
	case pcommon.ValueTypeInt:
		return append(dst, Label{Key: key, Num: v.Int(), Unit: unit, IsNum: true})
	case pcommon.ValueTypeSlice:
		for _, item := range v.Slice().All() {
			dst = AppendLabels(dst, key, item, unit)
		}
		return dst
	default:
		return append(dst, Label{Key: key, Str: v.AsString()})
	}
}

// Label returns the index of the attribute that stands for l.
func (d *Dictionary) Label(l Label) int32 {
	if l.IsNum {
		return d.IntAttribute(l.Key, l.Num, l.Unit)
	}
	return d.StringAttribute(l.Key, l.Str)
}
