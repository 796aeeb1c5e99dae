package store

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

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

// putLabels appends a Label message for each label. text gives the ids of strings.
func putLabels(b []byte, num protowire.Number, text func(string) uint64, labels ...otlpprofile.Label) []byte {
	for _, l := range labels {
		var room [48]byte
		label := putUint(room[:0], pprofwire.LabelKey, text(l.Key))
		if l.IsNum {
			// Written even if zero, to tell it from empty text.
			label = putUint(putUintAlways(label, pprofwire.LabelNum, uint64(l.Num)), pprofwire.LabelUnit, text(l.Unit))
		} else {
			label = putUint(label, pprofwire.LabelStr, text(l.Str))
		}
		b = putBytes(b, num, label)
	}
	return b
}

// numbers reads a run of varints. At a malformed one it sets *err, and yields zeros.
type numbers struct {
	rest []byte
	err  *error
}

func (n *numbers) more() bool { return len(n.rest) > 0 }

func (n *numbers) next() uint64 {
	if b := n.rest; len(b) > 0 && b[0] < 0x80 {
		n.rest = b[1:]
		return uint64(b[0])
	} else if len(b) > 1 && b[1] < 0x80 {
		n.rest = b[2:]
		return uint64(b[0]&0x7f) | uint64(b[1])<<7
	}
	v, size := protowire.ConsumeVarint(n.rest)
	if size < 0 {
		n.rest, *n.err = nil, pprofwire.ErrMalformed
		return 0
	}
	n.rest = n.rest[size:]
	return v
}

func (n *numbers) signed() int64 { return protowire.DecodeZigZag(n.next()) }
