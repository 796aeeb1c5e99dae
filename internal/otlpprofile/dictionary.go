package otlpprofile

import (
	"encoding/binary"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
)

// Mapping is a range of addresses and the file behind it.
type Mapping struct {
	Start, Limit, Offset uint64
	File                 string
	Attributes           []int32
}

// Function is a named piece of code.
type Function struct {
	Name, SystemName, File string
	StartLine              int64
}

// Line is a position in a function.
type Line struct {
	Function     int32
	Line, Column int64
}

// Location is one frame. Its lines run from the innermost inlined call outward.
type Location struct {
	Mapping    int32
	Address    uint64
	Lines      []Line
	Attributes []int32
}

// Dictionary fills the tables of one OTLP message. Each method returns the
// index of its argument, adding it if the table has no equal entry; a zero
// value has index 0. Invalid UTF-8 is replaced, arguments are never retained,
// and finding an existing entry does not allocate.
//
// A Dictionary is not safe for concurrent use.
type Dictionary struct {
	dst pprofile.ProfilesDictionary

	strings   map[string]int32
	functions map[functionKey]int32
	links     map[linkKey]int32
	stacks    stackIndex
	// These are keyed by an unambiguous encoding of the whole entry.
	attributes, mappings, locations map[string]int32
	key                             []byte

	variable int // bytes in entries whose size has no bound
}

type functionKey struct {
	name, systemName, file int32
	startLine              int64
}

type linkKey struct {
	trace pcommon.TraceID
	span  pcommon.SpanID
}

// NewDictionary seeds index 0 of each table of dst, which must be empty.
func NewDictionary(dst pprofile.ProfilesDictionary) *Dictionary {
	dst.StringTable().Append("")
	dst.AttributeTable().AppendEmpty()
	dst.MappingTable().AppendEmpty()
	dst.FunctionTable().AppendEmpty()
	dst.LocationTable().AppendEmpty()
	dst.StackTable().AppendEmpty()
	dst.LinkTable().AppendEmpty()
	return &Dictionary{
		dst:        dst,
		strings:    map[string]int32{"": 0},
		functions:  map[functionKey]int32{{}: 0},
		links:      map[linkKey]int32{{}: 0},
		attributes: map[string]int32{},
		mappings:   map[string]int32{},
		locations:  map[string]int32{},
	}
}

// String returns the index of s in the string table.
func (d *Dictionary) String(s string) int32 {
	if i, ok := d.strings[s]; ok {
		return i
	}
	raw := strings.Clone(s)
	clean := validText(raw)
	i, ok := d.strings[clean]
	if !ok {
		i = int32(d.dst.StringTable().Len())
		d.dst.StringTable().Append(clean)
		d.strings[clean] = i
		d.variable += len(clean)
	}
	if clean != raw {
		d.strings[raw] = i
	}
	return i
}

func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

// StringAttribute returns the index of an attribute with a text value.
func (d *Dictionary) StringAttribute(key, value string) int32 {
	k := d.attributeKey(pcommon.ValueTypeStr, key, "")
	d.key = append(d.key, value...)
	if i, ok := d.attributes[string(d.key)]; ok {
		return i
	}
	prefix := len(d.key) - len(value)
	raw := string(d.key)
	clean := validText(raw[prefix:])
	d.key = append(d.key[:prefix], clean...)
	i, ok := d.attributes[string(d.key)]
	if !ok {
		var v pcommon.Value
		i, v = d.addAttribute(k)
		// Inline, because consumers do not resolve string references here.
		v.SetStr(clean)
	}
	d.attributes[raw] = i
	return i
}

// IntAttribute returns the index of an attribute with an integer value. The
// unit may be empty.
func (d *Dictionary) IntAttribute(key string, value int64, unit string) int32 {
	k := d.attributeKey(pcommon.ValueTypeInt, key, unit)
	d.key = binary.AppendVarint(d.key, value)
	if i, ok := d.attributes[string(d.key)]; ok {
		return i
	}
	i, v := d.addAttribute(k)
	v.SetInt(value)
	return i
}

// BoolAttribute returns the index of an attribute with a boolean value.
func (d *Dictionary) BoolAttribute(key string, value bool) int32 {
	k := d.attributeKey(pcommon.ValueTypeBool, key, "")
	if value {
		d.key = append(d.key, 1)
	}
	if i, ok := d.attributes[string(d.key)]; ok {
		return i
	}
	i, v := d.addAttribute(k)
	v.SetBool(value)
	return i
}

// stringsAttribute returns the index of an attribute whose value is a list of texts.
func (d *Dictionary) stringsAttribute(key string, values []string) int32 {
	k := d.attributeKey(pcommon.ValueTypeSlice, key, "")
	for _, s := range values {
		d.key = appendListedText(d.key, validText(s))
	}
	if i, ok := d.attributes[string(d.key)]; ok {
		return i
	}
	i, v := d.addAttribute(k)
	list := v.SetEmptySlice()
	for _, s := range values {
		list.AppendEmpty().SetStr(validText(s))
	}
	return i
}

func appendListedText(key []byte, s string) []byte {
	return append(binary.AppendUvarint(append(key, byte(pcommon.ValueTypeStr)), uint64(len(s))), s...)
}

type keyAndUnit struct{ key, unit int32 }

// attributeKey starts d.key with everything about an attribute but its value.
func (d *Dictionary) attributeKey(t pcommon.ValueType, key, unit string) keyAndUnit {
	k := keyAndUnit{d.String(key), d.String(unit)}
	d.key = appendIndices(append(d.key[:0], byte(t)), k.key, k.unit)
	return k
}

// addAttribute adds the attribute that d.key describes, and returns its value to be set.
func (d *Dictionary) addAttribute(k keyAndUnit) (int32, pcommon.Value) {
	i := int32(d.dst.AttributeTable().Len())
	a := d.dst.AttributeTable().AppendEmpty()
	a.SetKeyStrindex(k.key)
	a.SetUnitStrindex(k.unit)
	d.remember(d.attributes, i)
	return i, a.Value()
}

// Mapping returns the index of m in the mapping table.
func (d *Dictionary) Mapping(m Mapping) int32 {
	file := d.String(m.File)
	if m.Start|m.Limit|m.Offset == 0 && file == 0 && len(m.Attributes) == 0 {
		return 0
	}
	d.key = binary.LittleEndian.AppendUint64(d.key[:0], m.Start)
	d.key = binary.LittleEndian.AppendUint64(d.key, m.Limit)
	d.key = binary.LittleEndian.AppendUint64(d.key, m.Offset)
	d.key = appendIndices(appendIndices(d.key, file), m.Attributes...)
	if i, ok := d.mappings[string(d.key)]; ok {
		return i
	}
	i := int32(d.dst.MappingTable().Len())
	out := d.dst.MappingTable().AppendEmpty()
	out.SetMemoryStart(m.Start)
	out.SetMemoryLimit(m.Limit)
	out.SetFileOffset(m.Offset)
	out.SetFilenameStrindex(file)
	out.AttributeIndices().Append(m.Attributes...)
	d.remember(d.mappings, i)
	return i
}

// Function returns the index of f in the function table.
func (d *Dictionary) Function(f Function) int32 {
	k := functionKey{d.String(f.Name), d.String(f.SystemName), d.String(f.File), f.StartLine}
	if i, ok := d.functions[k]; ok {
		return i
	}
	i := int32(d.dst.FunctionTable().Len())
	out := d.dst.FunctionTable().AppendEmpty()
	out.SetNameStrindex(k.name)
	out.SetSystemNameStrindex(k.systemName)
	out.SetFilenameStrindex(k.file)
	out.SetStartLine(k.startLine)
	d.functions[k] = i
	return i
}

// Location returns the index of l in the location table.
func (d *Dictionary) Location(l Location) int32 {
	if l.Mapping == 0 && l.Address == 0 && len(l.Lines) == 0 && len(l.Attributes) == 0 {
		return 0
	}
	d.key = binary.LittleEndian.AppendUint64(d.key[:0], l.Address)
	d.key = appendIndices(d.key, l.Mapping, int32(len(l.Lines)))
	for _, line := range l.Lines {
		d.key = appendIndices(d.key, line.Function)
		d.key = binary.AppendVarint(binary.AppendVarint(d.key, line.Line), line.Column)
	}
	d.key = appendIndices(d.key, l.Attributes...)
	if i, ok := d.locations[string(d.key)]; ok {
		return i
	}
	i := int32(d.dst.LocationTable().Len())
	out := d.dst.LocationTable().AppendEmpty()
	out.SetMappingIndex(l.Mapping)
	out.SetAddress(l.Address)
	for _, line := range l.Lines {
		o := out.Lines().AppendEmpty()
		o.SetFunctionIndex(line.Function)
		o.SetLine(line.Line)
		o.SetColumn(line.Column)
	}
	out.AttributeIndices().Append(l.Attributes...)
	d.remember(d.locations, i)
	return i
}

// Stack returns the index of a stack of locations, given leaf first.
func (d *Dictionary) Stack(locations []int32) int32 {
	if len(locations) == 0 {
		return 0
	}
	d.key = appendIndices(d.key[:0], locations...)
	i, added := d.stacks.intern(d.dst.StackTable(), locations, d.key)
	if added {
		const stackBytes = 80
		d.variable += stackBytes + len(d.key)
	}
	return i
}

// Link returns the index of a link to a span.
func (d *Dictionary) Link(trace pcommon.TraceID, span pcommon.SpanID) int32 {
	k := linkKey{trace, span}
	if i, ok := d.links[k]; ok {
		return i
	}
	i := int32(d.dst.LinkTable().Len())
	out := d.dst.LinkTable().AppendEmpty()
	out.SetTraceID(trace)
	out.SetSpanID(span)
	d.links[k] = i
	return i
}

// remember notes that the entry which d.key describes has index i.
func (d *Dictionary) remember(table map[string]int32, i int32) {
	table[string(d.key)] = i
	d.variable += 2 * len(d.key) // once in the key, and once in the entry
}

func appendIndices(b []byte, indices ...int32) []byte {
	for _, i := range indices {
		b = binary.LittleEndian.AppendUint32(b, uint32(i))
	}
	return b
}

// Size estimates the bytes of memory that the tables and their indexes take.
func (d *Dictionary) Size() int {
	const perEntry, perString = 200, 64
	entries := len(d.attributes) + len(d.mappings) + len(d.functions) + len(d.locations) + len(d.links)
	return entries*perEntry + len(d.strings)*perString + d.variable
}
