package otlpprofile

import (
	"slices"

	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

// maxSampleBytes bounds one encoded sample, and so the buffers that it is read into.
const maxSampleBytes = 256 << 10

type row struct {
	stack      int32
	attributes []int32
}

// addSamples writes one profile at a time, so that its samples lie together in
// memory. That halves the cost of every later pass over them.
func (r *pprofReader) addSamples(profiles pprofile.ProfilesSlice) {
	const rowBytes, valueBytes, sampleBytes, indexBytes = 64, 16, 96, 4
	if r.width = profiles.Len(); !r.charge(r.samples * (rowBytes + r.width*valueBytes)) {
		return
	}
	r.rows, r.values = make([]row, 0, r.samples), make([]uint64, 0, r.samples*r.width)
	r.d.stacks.reserve(r.samples)
	r.each(pprofwire.ProfileSample, "sample", r.addRow)
	for i, p := range profiles.All() {
		column, samples := r.columns[i], p.Samples()
		samples.EnsureCapacity(len(r.rows))
		for i, row := range r.rows {
			values := r.values[i*r.width:][:r.width]
			if values[column] == 0 && (column > 0 || slices.Max(values) != 0) {
				continue
			}
			if !r.charge(sampleBytes + indexBytes*len(row.attributes)) {
				return
			}
			out := samples.AppendEmpty()
			out.SetStackIndex(row.stack)
			out.AttributeIndices().Append(row.attributes...)
			out.Values().Append(int64(values[column]))
		}
	}
}

func (r *pprofReader) addRow(message []byte) {
	if len(message) > maxSampleBytes {
		r.fail("it takes over %d KiB", maxSampleBytes>>10)
		return
	}
	r.ids, r.labelBytes = r.ids[:0], r.labelBytes[:0]
	for f := range pprofwire.Fields(message, &r.err) {
		switch f.Num {
		case pprofwire.SampleLocations:
			r.ids, r.err = f.AppendNumbers(r.ids)
		case pprofwire.SampleValue:
			r.values, r.err = f.AppendNumbers(r.values)
		case pprofwire.SampleLabel:
			r.labelBytes = protowire.AppendBytes(r.labelBytes, f.Bytes)
		}
		if r.err != nil {
			return
		}
	}
	if values := len(r.values) - len(r.rows)*r.width; values != r.width {
		r.fail("it has %d values for %d sample types", values, r.width)
		return
	}
	r.stack = r.stack[:0]
	for _, id := range r.ids {
		location, found := r.locations.get(id)
		if !found {
			r.fail("there is no location %d", id)
			return
		}
		r.stack = append(r.stack, location)
	}
	r.rows = append(r.rows, row{r.d.Stack(r.stack), r.labelSet()})
}

// labelSet returns the attributes for r.labelBytes, in the order of their keys.
func (r *pprofReader) labelSet() []int32 {
	const setBytes = 96
	if len(r.labelBytes) == 0 {
		return nil
	}
	attributes, known := r.labelSets[string(r.labelBytes)]
	if known {
		return attributes
	}
	var texts, nums []Label
	for rest := r.labelBytes; len(rest) > 0; {
		message, size := protowire.ConsumeBytes(rest)
		rest = rest[size:]
		// Like pprof, this leaves out a label with no value at all.
		if n := r.numbers(message); n[pprofwire.LabelStr] != 0 {
			texts = append(texts, Label{Key: r.text(n[pprofwire.LabelKey]), Str: r.text(n[pprofwire.LabelStr])})
		} else if n[pprofwire.LabelNum]|n[pprofwire.LabelUnit] != 0 {
			nums = append(nums, Label{Key: r.text(n[pprofwire.LabelKey]), Num: int64(n[pprofwire.LabelNum]), Unit: r.text(n[pprofwire.LabelUnit]), IsNum: true})
		}
	}
	attributes = r.d.labels(append(texts, nums...))
	r.labelSets[string(r.labelBytes)] = attributes
	r.charge(setBytes + 2*len(r.labelBytes))
	return attributes
}
