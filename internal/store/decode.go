package store

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/pprofwire"
)

// digest identifies content. It has 128 bits and a random seed, and is never
// stored, so equal digests are taken for equal content.
type digest = xxh3.Uint128

// decoder reads the dictionary of one segment. Entries stay encoded until a
// sample needs them. The first error sticks, and later results are zero values.
type decoder struct {
	seed uint64
	out  *otlpprofile.Dictionary
	err  error

	strings    []string
	entries    [tableCount][]entry
	sampleKeys map[string]bool
	size       int // of what was loaded
	content    [tableCount][]byte
}

type entry struct {
	encoded []byte
	digest  digest
	index   int32 // in out
	isAdded bool
}

// maxDecoded is the most dictionary that a writer can have put in one segment.
const maxDecoded = maxSegmentDictionary + 2*maxPayload

// reset prepares for another segment, and keeps the memory of the last.
func (d *decoder) reset() {
	clear(d.strings)
	d.err, d.strings, d.sampleKeys, d.size = nil, d.strings[:0], map[string]bool{}, 0
	for t := range d.entries {
		clear(d.entries[t])
		d.entries[t] = d.entries[t][:0]
	}
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// load adds the payload of a header or dictionary member, and keeps it.
func (d *decoder) load(payload []byte) {
	if d.size += len(payload); d.size > maxDecoded {
		d.fail("the dictionary is larger than %d MiB", maxDecoded>>20)
		return
	}
	for f := range pprofwire.Fields(payload, &d.err) {
		switch f.Num {
		case pprofwire.ProfileString:
			d.strings = append(d.strings, string(f.Bytes))
		case profileSampleKey:
			d.sampleKeys[d.text(f.N)] = true
		default:
			if t := slices.Index(tableFields[:], f.Num); t >= 0 {
				d.loadEntry(table(t), f.Bytes)
			}
		}
	}
}

func (d *decoder) loadEntry(t table, b []byte) {
	id, rest, err := pprofwire.Next(b)
	if err != nil || id.Num != pprofwire.EntryID || id.N != uint64(len(d.entries[t])+1) {
		d.fail("the ids of field %d do not count up from 1", tableFields[t])
		return
	}
	if n := len(d.entries[t]); n == cap(d.entries[t]) {
		d.entries[t] = slices.Grow(d.entries[t], n) // append would grow by a quarter, and copy five times over
	}
	d.entries[t] = append(d.entries[t], entry{encoded: rest})
}

func (d *decoder) text(i uint64) string {
	if i >= uint64(len(d.strings)) {
		d.fail("string %d is not in the dictionary", i)
		return ""
	}
	return d.strings[i]
}

func (d *decoder) entry(t table, id uint64) *entry {
	if id == 0 || id > uint64(len(d.entries[t])) {
		d.fail("id %d of field %d is not in the dictionary", id, tableFields[t])
		return &entry{}
	}
	return &d.entries[t][id-1]
}

func (d *decoder) label(b []byte) (l otlpprofile.Label) {
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.LabelKey:
			l.Key = d.text(f.N)
		case pprofwire.LabelStr:
			l.Str = d.text(f.N)
		case pprofwire.LabelNum:
			l.Num, l.IsNum = int64(f.N), true
		case pprofwire.LabelUnit:
			l.Unit = d.text(f.N)
		}
	}
	return l
}

// series is what describes a profile as a whole.
type series struct {
	labels     []otlpprofile.Label // of the resource and the profile
	periodType SampleType
	period     int64
}

func (d *decoder) series(id uint64) (s series) {
	for f := range pprofwire.Fields(d.entry(serieses, id).encoded, &d.err) {
		switch f.Num {
		case seriesResource, seriesAttribute:
			// Those under "pprof." stand for fields of pprof, such as comments.
			if l := d.label(f.Bytes); !strings.HasPrefix(l.Key, "pprof.") {
				s.labels = append(s.labels, l)
			}
		case seriesPeriodType:
			s.periodType.Name = d.text(f.N)
		case seriesPeriodUnit:
			s.periodType.Unit = d.text(f.N)
		case seriesPeriod:
			s.period = int64(f.N)
		}
	}
	return s
}

// sample appends the location ids and the labels of an encoded sample.
func (d *decoder) sample(b []byte, stack []uint64, labels []otlpprofile.Label) ([]uint64, []otlpprofile.Label) {
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.SampleLocations:
			for ids := f.Bytes; len(ids) > 0; {
				id, n := protowire.ConsumeVarint(ids)
				if n < 0 {
					d.fail("%w in a stack", pprofwire.ErrMalformed)
					break
				}
				stack, ids = append(stack, id), ids[n:]
			}
		case pprofwire.SampleLabel:
			labels = append(labels, d.label(f.Bytes))
		}
	}
	return stack, labels
}

func appendDigest(b []byte, sum digest) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, sum.Hi), sum.Lo)
}

// digest hashes a mapping, function or location, with what it refers to in place of the ids.
func (d *decoder) digest(t table, id uint64) digest {
	e := d.entry(t, id)
	if e.digest != (digest{}) {
		return e.digest
	}
	b := d.content[t][:0]
	for f := range pprofwire.Fields(e.encoded, &d.err) {
		b = binary.AppendUvarint(b, uint64(f.Num))
		switch {
		case t == mappings && (f.Num == pprofwire.MappingFile || f.Num == pprofwire.MappingBuildID),
			t == functions && (f.Num == pprofwire.FunctionName || f.Num == pprofwire.FunctionSystemName || f.Num == pprofwire.FunctionFile):
			b = appendText(b, d.text(f.N))
		case t == mappings && f.Num == mappingAttribute, t == locations && f.Num == locationAttribute:
			b = appendLabelText(b, d.label(f.Bytes))
		case t == locations && f.Num == pprofwire.LocationMapping:
			b = appendDigest(b, d.digest(mappings, f.N))
		case t == locations && f.Num == pprofwire.LocationLine:
			function, line := d.line(f.Bytes)
			b = appendDigest(b, d.digest(functions, function))
			b = binary.AppendVarint(binary.AppendVarint(b, line.Line), line.Column)
		default:
			b = binary.AppendUvarint(b, f.N)
		}
	}
	d.content[t], e.digest = b, xxh3.Hash128Seed(b, d.seed)
	return e.digest
}

func (d *decoder) line(b []byte) (function uint64, line otlpprofile.Line) {
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.LineFunction:
			function = f.N
		case pprofwire.LineLine:
			line.Line = int64(f.N)
		case pprofwire.LineColumn:
			line.Column = int64(f.N)
		}
	}
	return function, line
}

// add returns the index in d.out of a mapping, function or location.
func (d *decoder) add(t table, id uint64) int32 {
	e := d.entry(t, id)
	if !e.isAdded {
		switch t {
		case mappings:
			e.index = d.addMapping(e.encoded)
		case functions:
			e.index = d.addFunction(e.encoded)
		default:
			e.index = d.addLocation(e.encoded)
		}
		e.isAdded = true
	}
	return e.index
}

func (d *decoder) addMapping(b []byte) int32 {
	var m otlpprofile.Mapping
	// The build id and the flags are among the attributes too.
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.MappingStart:
			m.Start = f.N
		case pprofwire.MappingLimit:
			m.Limit = f.N
		case pprofwire.MappingOffset:
			m.Offset = f.N
		case pprofwire.MappingFile:
			m.File = d.text(f.N)
		case mappingAttribute:
			m.Attributes = append(m.Attributes, d.out.Label(d.label(f.Bytes)))
		}
	}
	return d.out.Mapping(m)
}

func (d *decoder) addFunction(b []byte) int32 {
	var fn otlpprofile.Function
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.FunctionName:
			fn.Name = d.text(f.N)
		case pprofwire.FunctionSystemName:
			fn.SystemName = d.text(f.N)
		case pprofwire.FunctionFile:
			fn.File = d.text(f.N)
		case pprofwire.FunctionStartLine:
			fn.StartLine = int64(f.N)
		}
	}
	return d.out.Function(fn)
}

func (d *decoder) addLocation(b []byte) int32 {
	var l otlpprofile.Location
	for f := range pprofwire.Fields(b, &d.err) {
		switch f.Num {
		case pprofwire.LocationMapping:
			l.Mapping = d.add(mappings, f.N)
		case pprofwire.LocationAddress:
			l.Address = f.N
		case pprofwire.LocationLine:
			function, line := d.line(f.Bytes)
			line.Function = d.add(functions, function)
			l.Lines = append(l.Lines, line)
		case locationAttribute:
			l.Attributes = append(l.Attributes, d.out.Label(d.label(f.Bytes)))
		}
	}
	return d.out.Location(l)
}
