package otlpprofile

import (
	"cmp"
	"encoding/binary"
	"slices"
	"strconv"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// An attribute has one unit. Where a key's numbers have several, each is a map with these keys.
const itemValue, itemUnit = "value", "unit"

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
			if n, own, ok := numberWithUnit(item); ok {
				dst = append(dst, Label{Key: key, Num: n, Unit: own, IsNum: true})
			} else {
				dst = AppendLabels(dst, key, item, unit)
			}
		}
		return dst
	default:
		return append(dst, Label{Key: key, Str: v.AsString()})
	}
}

func numberWithUnit(item pcommon.Value) (n int64, unit string, ok bool) {
	if item.Type() != pcommon.ValueTypeMap || item.Map().Len() != 2 {
		return 0, "", false
	}
	v, hasValue := item.Map().Get(itemValue)
	u, hasUnit := item.Map().Get(itemUnit)
	if !hasValue || !hasUnit || v.Type() != pcommon.ValueTypeInt || u.Type() != pcommon.ValueTypeStr {
		return 0, "", false
	}
	return v.Int(), u.Str(), true
}

// Label returns the index of the attribute that stands for l.
func (d *Dictionary) Label(l Label) int32 {
	if l.IsNum {
		return d.IntAttribute(l.Key, l.Num, l.Unit)
	}
	return d.StringAttribute(l.Key, l.Str)
}

// labels sorts labels by key, and returns their attributes. pprof lets a key
// repeat and OTLP does not, so the labels of one key become a list.
func (d *Dictionary) labels(labels []Label) (attributes []int32) {
	for i, l := range labels {
		labels[i] = Label{Key: validText(l.Key), Str: validText(l.Str), Num: l.Num, Unit: validText(l.Unit), IsNum: l.IsNum}
	}
	slices.SortStableFunc(labels, func(a, b Label) int { return cmp.Compare(a.Key, b.Key) })
	for len(labels) > 0 {
		n := 1
		for n < len(labels) && labels[n].Key == labels[0].Key {
			n++
		}
		if n == 1 {
			attributes = append(attributes, d.Label(labels[0]))
		} else {
			attributes = append(attributes, d.labelList(labels[:n]))
		}
		labels = labels[n:]
	}
	return attributes
}

// labelList returns the index of the attribute for labels that have one key and valid text.
func (d *Dictionary) labelList(labels []Label) int32 {
	unit, shared := sharedUnit(labels)
	k := d.attributeKey(pcommon.ValueTypeSlice, labels[0].Key, unit)
	for _, l := range labels {
		if l.IsNum {
			d.key = appendIndices(binary.AppendVarint(append(d.key, byte(pcommon.ValueTypeInt)), l.Num), d.String(l.Unit))
		} else {
			d.key = appendListedText(d.key, l.Str)
		}
	}
	if i, ok := d.attributes[string(d.key)]; ok {
		return i
	}
	i, v := d.addAttribute(k)
	list := v.SetEmptySlice()
	for _, l := range labels {
		const itemBytes, mapBytes = 32, 160
		d.variable += itemBytes
		switch item := list.AppendEmpty(); {
		case !l.IsNum:
			item.SetStr(l.Str)
		case shared:
			item.SetInt(l.Num)
		default:
			number := item.SetEmptyMap()
			number.PutInt(itemValue, l.Num)
			number.PutStr(itemUnit, l.Unit)
			d.variable += mapBytes
		}
	}
	return i
}

func sharedUnit(labels []Label) (unit string, shared bool) {
	seen := false
	for _, l := range labels {
		if !l.IsNum {
			continue
		}
		if seen && l.Unit != unit {
			return "", false
		}
		unit, seen = l.Unit, true
	}
	return unit, true
}
