package remotewrite

import (
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/pprofseries"
)

// Message is a protobuf message under construction. The backends' few messages are not worth their modules.
type Message []byte

// Bytes appends a field of bytes, or a message.
func (m Message) Bytes(field protowire.Number, value []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// Text appends a string field.
func (m Message) Text(field protowire.Number, value string) Message {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), value)
}

// Number appends an integer or enum field.
func (m Message) Number(field protowire.Number, value uint64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

// Labels appends a series' name and labels as a repeated field, in the form that both backends use.
func (m Message) Labels(field protowire.Number, s *pprofseries.Series) Message {
	const name, value = 1, 2
	m = m.Bytes(field, Message{}.Text(name, "__name__").Text(value, s.Name))
	for _, l := range s.Labels {
		m = m.Bytes(field, Message{}.Text(name, l.Name).Text(value, l.Value))
	}
	return m
}
