package delta

import (
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// hash stands for what it was made from. At 128 bits, two of a billion samples
// share one with a chance below 10⁻²⁰.
type hash struct{ hi, lo uint64 }

func hashOf(b []byte) hash {
	h := xxh3.Hash128(b)
	return hash{h.Hi, h.Lo}
}

// plus combines hashes whose order does not matter.
func (h hash) plus(o hash) hash { return hash{h.hi + o.hi, h.lo + o.lo} }

func (h hash) appendTo(b []byte) []byte { return appendNumber(appendNumber(b, h.hi), h.lo) }

func appendNumber(b []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(b, n) }

func appendText(b []byte, s string) []byte { return append(appendNumber(b, uint64(len(s))), s...) }

func appendValue(b []byte, v pcommon.Value) []byte {
	b = append(b, byte(v.Type()))
	switch v.Type() {
	case pcommon.ValueTypeInt:
		return appendNumber(b, uint64(v.Int()))
	case pcommon.ValueTypeDouble:
		return appendNumber(b, math.Float64bits(v.Double()))
	case pcommon.ValueTypeMap:
		return hashMap(v.Map()).appendTo(b)
	case pcommon.ValueTypeSlice:
		b = appendNumber(b, uint64(v.Slice().Len()))
		for _, item := range v.Slice().All() {
			b = appendValue(b, item)
		}
		return b
	default:
		return appendText(b, v.AsString())
	}
}

func hashMap(m pcommon.Map) (sum hash) {
	var b []byte
	for key, value := range m.All() {
		if !otlpprofile.IsLayoutKey(key) {
			b = appendValue(appendText(b[:0], key), value)
			sum = sum.plus(hashOf(b))
		}
	}
	return sum
}

// hasher hashes what the entries of one message's dictionary say, never their
// indices. It hashes each once, so its work is linear in the message's size.
type hasher struct {
	tables                                           otlpprofile.Tables
	strings, attributes, mappings, locations, stacks []hash
	inlined                                          map[int32]bool // by stack
	scratch, frames                                  []byte
}

func newHasher(t otlpprofile.Tables) *hasher {
	memo := func(size int) []hash { return make([]hash, max(size, 1)) }
	return &hasher{
		tables: t, inlined: map[int32]bool{}, strings: memo(t.StringTable().Len()), attributes: memo(t.AttributeTable().Len()),
		mappings: memo(t.MappingTable().Len()), locations: memo(t.LocationTable().Len()), stacks: memo(t.StackTable().Len()),
	}
}

// A first byte keeps apart the kinds of hash that are added together.
const (
	tagAttribute = iota
	tagLink
	tagStack
)

// sample is a sample's key: its stack and all its labels.
func (h *hasher) sample(s pprofile.Sample) hash { return h.stack(s.StackIndex()).plus(h.labels(s)) }

// kin needs the sample's key to have been made.
func (h *hasher) kin(s pprofile.Sample) kin {
	k, stack := kin{family: h.labels(s)}, h.tables.Stack(s.StackIndex())
	if stack.Len() > 0 {
		k.family = k.family.plus(h.locations[stack.At(0)])
	}
	inlined, known := h.inlined[s.StackIndex()]
	if !known {
		for _, l := range stack.All() {
			inlined = inlined || h.tables.Location(l).Lines().Len() > 1
		}
		h.inlined[s.StackIndex()] = inlined
	}
	k.inlined = inlined
	return k
}

func (h *hasher) labels(s pprofile.Sample) (key hash) {
	attributes := s.AttributeIndices()
	for j := range attributes.Len() {
		key = key.plus(h.attribute(attributes.At(j)))
	}
	if i := s.LinkIndex(); i != 0 {
		link := h.tables.LinkTable().At(int(i))
		trace, span := link.TraceID(), link.SpanID()
		h.scratch = append(append(append(h.scratch[:0], tagLink), trace[:]...), span[:]...)
		key = key.plus(hashOf(h.scratch))
	}
	return key
}

func (h *hasher) text(i int32) hash {
	if h.strings[i] == (hash{}) {
		sum := xxh3.HashString128(h.tables.Text(i))
		h.strings[i] = hash{sum.Hi, sum.Lo}
	}
	return h.strings[i]
}

func (h *hasher) attribute(i int32) hash {
	if i != 0 && h.attributes[i] == (hash{}) {
		a := h.tables.AttributeTable().At(int(i))
		b := h.text(a.KeyStrindex()).appendTo(append(h.scratch[:0], tagAttribute))
		h.scratch = appendValue(h.text(a.UnitStrindex()).appendTo(b), a.Value())
		h.attributes[i] = hashOf(h.scratch)
	}
	return h.attributes[i]
}

// attributesWhere hashes the attributes whose keys are chosen.
func (h *hasher) attributesWhere(indices pcommon.Int32Slice, chosen func(key string) bool) (sum hash) {
	for _, i := range indices.All() {
		if chosen(h.tables.AttributeKey(i)) {
			sum = sum.plus(h.attribute(i))
		}
	}
	return sum
}

func (h *hasher) stack(i int32) hash {
	if h.stacks[i] == (hash{}) {
		stack, b := h.tables.Stack(i), h.frames[:0]
		b = append(b, tagStack)
		for j := range stack.Len() {
			l := stack.At(j)
			if h.locations[l] == (hash{}) {
				h.locations[l] = h.location(l)
			}
			b = h.locations[l].appendTo(b)
		}
		h.frames, h.stacks[i] = b, hashOf(b)
	}
	return h.stacks[i]
}

// location goes by the address if there is one, since names are only how it is shown.
func (h *hasher) location(i int32) hash {
	l := h.tables.Location(i)
	mapping := h.mapping(l.MappingIndex())
	b := appendNumber(mapping.appendTo(h.scratch[:0]), l.Address())
	if l.Address() == 0 {
		for _, line := range l.Lines().All() {
			var name, systemName, file int32
			var start int64
			if index := line.FunctionIndex(); index != 0 {
				f := h.tables.FunctionTable().At(int(index))
				name, systemName, file, start = f.NameStrindex(), f.SystemNameStrindex(), f.FilenameStrindex(), f.StartLine()
			}
			b = h.text(file).appendTo(h.text(systemName).appendTo(h.text(name).appendTo(b)))
			b = appendNumber(appendNumber(appendNumber(b, uint64(start)), uint64(line.Line())), uint64(line.Column()))
		}
	}
	h.scratch = b
	return hashOf(b)
}

// mapping hashes which build of a file is mapped, and where. Memory with no
// file has no identity, since the kernel joins and splits it.
func (h *hasher) mapping(i int32) hash {
	if i != 0 && h.mappings[i] == (hash{}) {
		m := h.tables.MappingTable().At(int(i))
		build := h.attributesWhere(m.AttributeIndices(), otlpprofile.IsBuildIDKey)
		placement := h.attributesWhere(m.AttributeIndices(), isPlacementKey)
		b := placement.appendTo(build.appendTo(h.text(m.FilenameStrindex()).appendTo(h.scratch[:0])))
		if build != (hash{}) || h.tables.Text(m.FilenameStrindex()) != "" {
			b = appendNumber(appendNumber(b, m.MemoryStart()), m.FileOffset())
		}
		h.scratch, h.mappings[i] = b, hashOf(b)
	}
	return h.mappings[i]
}
