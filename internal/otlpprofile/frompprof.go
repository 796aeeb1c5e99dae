package otlpprofile

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

// ErrTooLarge means that a profile would take more memory than it was allowed.
var ErrTooLarge = errors.New("too large once decoded")

// maxSampleTypes is far more than any producer uses.
const maxSampleTypes = 64

// FromPprof decodes an uncompressed pprof profile into the empty scope dst, as
// one profile per sample type, in order. d must be the dictionary of dst's
// message, which has to be discarded after an error.
//
// A sample is left out of the profiles in which its value is zero, unless that
// is all of them: then it stays in the first.
//
// It returns an estimate of the memory that it took, which limit bounds. So is
// its time bounded, however often data refers to one large entry.
func FromPprof(data []byte, limit int, d *Dictionary, dst pprofile.ScopeProfiles) (size int, err error) {
	r := pprofReader{data: data, d: d, limit: limit, spent: -d.Size(), labelSets: map[string][]int32{}}
	// Each step needs those before it, and a producer may write fields in any order.
	header := r.readHeader()
	r.each(pprofwire.ProfileMapping, "mapping", r.addMapping) // in order, because pprof takes the first for the main binary
	r.each(pprofwire.ProfileFunction, "function", r.addFunction)
	r.each(pprofwire.ProfileLocation, "location", r.addLocation)
	r.addProfiles(header, dst)
	r.addSamples(dst.Profiles())
	if r.charge(0); errors.Is(r.err, ErrTooLarge) {
		return 0, fmt.Errorf("%w: over %d MiB", ErrTooLarge, limit>>20)
	} else if r.err != nil {
		return 0, fmt.Errorf("not a valid pprof profile: %w", r.err)
	}
	return r.spent + d.Size(), nil
}

// pprofReader keeps its first error, after which it reads only zeros.
type pprofReader struct {
	data []byte
	d    *Dictionary
	err  error
	// spent is what has been used outside the dictionary.
	spent, limit int

	strings                        []string
	mappings, functions, locations idTable
	samples                        int
	// labelSets holds the attributes of each distinct encoding of a sample's labels.
	labelSets map[string][]int32
	// rows and values hold the samples until they are written. Each row has width values.
	rows   []row
	values []uint64
	width  int
	// columns has the place in a row of each profile's value.
	columns []int

	ids        []uint64
	stack      []int32
	lines      []Line
	labelBytes []byte
}

func (r *pprofReader) fail(format string, arguments ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, arguments...)
	}
}

// charge counts bytes against the limit, and reports whether to go on.
func (r *pprofReader) charge(bytes int) bool {
	if r.spent += bytes; r.err == nil && r.spent+r.d.Size() > r.limit {
		r.err = ErrTooLarge
	}
	return r.err == nil
}

// text charges for every use of a string, since each costs a hash or a copy.
func (r *pprofReader) text(i uint64) string {
	if i >= uint64(len(r.strings)) {
		r.fail("string %d is outside the table of %d", i, len(r.strings))
		return ""
	}
	if !r.charge(len(r.strings[i])) {
		return ""
	}
	return r.strings[i]
}

// each calls add for the profile's fields of one number.
func (r *pprofReader) each(num protowire.Number, name string, add func(message []byte)) {
	if r.err != nil {
		return
	}
	i := 0
	for f := range pprofwire.Fields(r.data, &r.err) {
		if f.Num != num {
			continue
		}
		if add(f.Bytes); !r.charge(0) {
			r.err = fmt.Errorf("%s %d: %w", name, i, r.err)
			return
		}
		i++
	}
}

// numbers holds the numeric fields of a message, by field number.
type numbers [pprofwire.ProfileDocURL + 1]uint64

func (r *pprofReader) numbers(message []byte) (n numbers) {
	for f := range pprofwire.Fields(message, &r.err) {
		if int(f.Num) < len(n) {
			n[f.Num] = f.N
		}
	}
	return n
}

// pprofHeader is what describes a profile as a whole.
type pprofHeader struct {
	numbers     numbers
	sampleTypes [][]byte
	periodType  []byte
	comments    []uint64
}

// readHeader also reads the strings, and sizes the other tables.
func (r *pprofReader) readHeader() (h pprofHeader) {
	const stringBytes, idBytes, commentBytes = 48, 4, 96
	var counts numbers
	for f := range pprofwire.Fields(r.data, &r.err) {
		if int(f.Num) >= len(counts) {
			continue
		}
		counts[f.Num]++
		switch f.Num {
		case pprofwire.ProfileString:
			r.strings = append(r.strings, string(f.Bytes))
			r.charge(stringBytes + len(f.Bytes))
		case pprofwire.ProfileSampleType:
			if h.sampleTypes = append(h.sampleTypes, f.Bytes); len(h.sampleTypes) > maxSampleTypes {
				r.fail("it has over %d sample types", maxSampleTypes)
			}
		case pprofwire.ProfilePeriodType:
			h.periodType = f.Bytes
		case pprofwire.ProfileComment:
			if r.charge(commentBytes * (1 + len(f.Bytes))) {
				h.comments, r.err = f.AppendNumbers(h.comments)
			}
		case pprofwire.ProfileTime:
			if h.numbers[f.Num] != 0 {
				r.fail("it is several profiles, one after another")
			}
		}
		if h.numbers[f.Num] = f.N; r.err != nil {
			return h
		}
	}
	start, duration := h.numbers[pprofwire.ProfileTime], h.numbers[pprofwire.ProfileDuration]
	switch {
	case len(h.sampleTypes) == 0:
		r.fail("it has no sample type")
	case len(r.strings) == 0 || r.strings[0] != "":
		r.fail("its string table does not begin with the empty string")
	case start > math.MaxInt64 || duration > math.MaxInt64-start:
		r.fail("time %d with duration %d is outside the years 1970 to 2262", int64(start), int64(duration))
	}
	for num, table := range map[int]*idTable{
		pprofwire.ProfileMapping: &r.mappings, pprofwire.ProfileFunction: &r.functions, pprofwire.ProfileLocation: &r.locations,
	} {
		if n := int(counts[num]); r.charge(n * idBytes) {
			table.dense = make([]int32, n+1)
		}
	}
	r.samples = int(counts[pprofwire.ProfileSample])
	return h
}

func (r *pprofReader) addProfiles(h pprofHeader, dst pprofile.ScopeProfiles) {
	if r.err != nil {
		return
	}
	scope := dst.Scope().Attributes()
	order := scope.PutEmptySlice(keySampleTypeOrder)
	preferred := r.text(h.numbers[pprofwire.ProfileDefaultType])
	if preferred != "" {
		scope.PutStr(keyDefaultSampleType, validText(preferred))
	}
	r.columns = r.defaultFirst(h.sampleTypes, preferred)
	attributes := r.profileAttributes(h)
	for _, column := range r.columns {
		order.AppendEmpty().SetInt(int64(column))
		p := dst.Profiles().AppendEmpty()
		r.setValueType(p.SampleType(), h.sampleTypes[column])
		r.setValueType(p.PeriodType(), h.periodType)
		p.SetPeriod(int64(h.numbers[pprofwire.ProfilePeriod]))
		p.SetTime(pcommon.Timestamp(h.numbers[pprofwire.ProfileTime]))
		p.SetDurationNano(h.numbers[pprofwire.ProfileDuration])
		p.AttributeIndices().Append(attributes...)
	}
}

// defaultFirst orders pprof's columns for OTLP, whose viewers open the first profile. pprof opens the one that it names, or else the last.
func (r *pprofReader) defaultFirst(sampleTypes [][]byte, preferred string) []int {
	first := slices.IndexFunc(sampleTypes, func(t []byte) bool { return r.text(r.numbers(t)[pprofwire.ValueTypeType]) == preferred })
	if first < 0 || preferred == "" {
		first = len(sampleTypes) - 1
	}
	columns := []int{first}
	for i := range sampleTypes {
		if i != first {
			columns = append(columns, i)
		}
	}
	return columns
}

func (r *pprofReader) setValueType(dst pprofile.ValueType, message []byte) {
	n := r.numbers(message)
	dst.SetTypeStrindex(r.d.String(r.text(n[pprofwire.ValueTypeType])))
	dst.SetUnitStrindex(r.d.String(r.text(n[pprofwire.ValueTypeUnit])))
}

func (r *pprofReader) profileAttributes(h pprofHeader) (out []int32) {
	if len(h.comments) > 0 {
		comments := make([]string, len(h.comments))
		for i, comment := range h.comments {
			comments[i] = r.text(comment)
		}
		out = append(out, r.d.stringsAttribute(keyComment, comments))
	}
	text := func(key string, num int) {
		if value := r.text(h.numbers[num]); value != "" {
			out = append(out, r.d.StringAttribute(key, value))
		}
	}
	text(keyDocURL, pprofwire.ProfileDocURL)
	text(keyDropFrames, pprofwire.ProfileDropFrames)
	text(keyKeepFrames, pprofwire.ProfileKeepFrames)
	return out
}
