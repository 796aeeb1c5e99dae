package store

import "google.golang.org/protobuf/encoding/protowire"

// Field numbers that the store adds to profile.proto, and pprof skips.
const (
	profileSeries     = 1000
	profileSampleKey  = 1001
	mappingAttribute  = 1000
	locationAttribute = 1000

	seriesResource       = 2
	seriesAttribute      = 3
	seriesScopeName      = 4
	seriesScopeVersion   = 5
	seriesScopeAttribute = 6
	seriesPeriodType     = 7
	seriesPeriodUnit     = 8
	seriesPeriod         = 9
)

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
