package otlpprofile

import (
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

// idTable maps pprof's ids to indices in the dictionary. It holds each index plus one.
type idTable struct {
	dense  []int32
	sparse map[uint64]int32
}

func (t *idTable) get(id uint64) (index int32, found bool) {
	if id < uint64(len(t.dense)) {
		index = t.dense[id]
	} else {
		index = t.sparse[id]
	}
	return max(index-1, 0), index != 0
}

func (r *pprofReader) define(t *idTable, id uint64, index int32) {
	const sparseBytes = 48
	switch _, taken := t.get(id); {
	case id == 0 || taken:
		r.fail("id %d is zero or used twice", id)
	case id < uint64(len(t.dense)):
		t.dense[id] = index + 1
	case r.charge(sparseBytes):
		if t.sparse == nil {
			t.sparse = map[uint64]int32{}
		}
		t.sparse[id] = index + 1
	}
}

func (r *pprofReader) addMapping(message []byte) {
	n := r.numbers(message)
	var attributes []int32
	if id := r.text(n[pprofwire.MappingBuildID]); id != "" {
		// pprof does not say which kind it has. Go's are not hexadecimal.
		key := keyBuildIDGNU
		if strings.Trim(id, "0123456789abcdefABCDEF") != "" {
			key = keyBuildIDGo
		}
		attributes = append(attributes, r.d.StringAttribute(key, id))
	}
	flag := func(key string, num int) {
		if n[num] != 0 {
			attributes = append(attributes, r.d.BoolAttribute(key, true))
		}
	}
	flag(keyHasFunctions, pprofwire.MappingHasFunctions)
	flag(keyHasFilenames, pprofwire.MappingHasFilenames)
	flag(keyHasLineNumbers, pprofwire.MappingHasLineNumbers)
	flag(keyHasInlineFrames, pprofwire.MappingHasInlineFrames)
	r.define(&r.mappings, n[pprofwire.EntryID], r.d.Mapping(Mapping{
		Start: n[pprofwire.MappingStart], Limit: n[pprofwire.MappingLimit], Offset: n[pprofwire.MappingOffset],
		File: r.text(n[pprofwire.MappingFile]), Attributes: attributes,
	}))
}

func (r *pprofReader) addFunction(message []byte) {
	n := r.numbers(message)
	r.define(&r.functions, n[pprofwire.EntryID], r.d.Function(Function{
		Name: r.text(n[pprofwire.FunctionName]), SystemName: r.text(n[pprofwire.FunctionSystemName]),
		File: r.text(n[pprofwire.FunctionFile]), StartLine: int64(n[pprofwire.FunctionStartLine]),
	}))
}

func (r *pprofReader) addLocation(message []byte) {
	const lineBytes = 64
	r.lines = r.lines[:0]
	for f := range pprofwire.Fields(message, &r.err) {
		if f.Num != pprofwire.LocationLine || !r.charge(lineBytes) {
			continue
		}
		line := r.numbers(f.Bytes)
		function, found := r.functions.get(line[pprofwire.LineFunction])
		if id := line[pprofwire.LineFunction]; !found && id != 0 {
			r.fail("there is no function %d", id)
		}
		r.lines = append(r.lines, Line{Function: function, Line: int64(line[pprofwire.LineLine]), Column: int64(line[pprofwire.LineColumn])})
	}
	n := r.numbers(message)
	// Like pprof, this takes a mapping that is not there for none.
	mapping, _ := r.mappings.get(n[pprofwire.LocationMapping])
	location := Location{Mapping: mapping, Address: n[pprofwire.LocationAddress], Lines: r.lines}
	if n[pprofwire.LocationIsFolded] != 0 {
		location.Attributes = []int32{r.d.BoolAttribute(keyIsFolded, true)}
	}
	if r.err == nil {
		r.define(&r.locations, n[pprofwire.EntryID], r.d.Location(location))
	}
}
