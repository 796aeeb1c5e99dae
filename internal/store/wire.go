package store

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of pprof's profile.proto. Those from 1000 up are the store's
// own, which pprof skips.
const (
	profileSampleType = 1
	profileSample     = 2
	profileMapping    = 3
	profileLocation   = 4
	profileFunction   = 5
	profileString     = 6
	profileTime       = 9
	profileDuration   = 10
	profilePeriodType = 11
	profilePeriod     = 12
	profileSeries     = 1000
	profileSampleKey  = 1001

	valueTypeType = 1
	valueTypeUnit = 2

	sampleLocations = 1
	sampleValue     = 2
	sampleLabel     = 3

	labelKey  = 1
	labelStr  = 2
	labelNum  = 3
	labelUnit = 4

	// entryID is the id of a mapping, location, function or series.
	entryID = 1

	mappingStart           = 2
	mappingLimit           = 3
	mappingOffset          = 4
	mappingFile            = 5
	mappingBuildID         = 6
	mappingHasFunctions    = 7
	mappingHasFilenames    = 8
	mappingHasLineNumbers  = 9
	mappingHasInlineFrames = 10
	mappingAttribute       = 1000

	locationMapping   = 2
	locationAddress   = 3
	locationLine      = 4
	locationIsFolded  = 5
	locationAttribute = 1000

	lineFunction = 1
	lineLine     = 2
	lineColumn   = 3

	functionName       = 2
	functionSystemName = 3
	functionFile       = 4
	functionStartLine  = 5

	seriesResource       = 2
	seriesAttribute      = 3
	seriesScopeName      = 4
	seriesScopeVersion   = 5
	seriesScopeAttribute = 6
	seriesPeriodType     = 7
	seriesPeriodUnit     = 8
	seriesPeriod         = 9
)

var errMalformed = errors.New("malformed protobuf")

// putUint appends a varint field, unless it is zero.
func putUint(b []byte, num protowire.Number, v uint64) []byte {
	if v == 0 {
		return b
	}
	return putUintAlways(b, num, v)
}

func putUintAlways(b []byte, num protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, num, protowire.VarintType), v)
}

func putBool(b []byte, num protowire.Number, v bool) []byte {
	return putUint(b, num, protowire.EncodeBool(v))
}

func putFixed64(b []byte, num protowire.Number, v uint64) []byte {
	return protowire.AppendFixed64(protowire.AppendTag(b, num, protowire.Fixed64Type), v)
}

func putBytes(b []byte, num protowire.Number, v []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, num, protowire.BytesType), v)
}

func putString(b []byte, num protowire.Number, v string) []byte {
	return protowire.AppendString(protowire.AppendTag(b, num, protowire.BytesType), v)
}

// field is one field of a protobuf message: a number in n, or bytes.
type field struct {
	num   protowire.Number
	n     uint64
	bytes []byte
}

// nextField returns the first field of b and what follows it.
func nextField(b []byte) (f field, rest []byte, err error) {
	num, typ, size := protowire.ConsumeTag(b)
	if size < 0 {
		return f, nil, errMalformed
	}
	f.num, b = num, b[size:]
	switch typ {
	case protowire.VarintType:
		f.n, size = protowire.ConsumeVarint(b)
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(b)
	case protowire.Fixed64Type:
		f.n, size = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var n uint32
		n, size = protowire.ConsumeFixed32(b)
		f.n = uint64(n)
	default:
		size = -1
	}
	if size < 0 {
		return f, nil, errMalformed
	}
	return f, b[size:], nil
}

// fields yields the fields of a message. At a malformed one it sets *err and stops.
func fields(b []byte, err *error) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(b) > 0 {
			f, rest, fieldErr := nextField(b)
			if fieldErr != nil {
				*err = fieldErr
				return
			}
			if b = rest; !yield(f) {
				return
			}
		}
	}
}
