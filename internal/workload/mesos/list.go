package mesos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxItems limits each list in a reply: frameworks, executors, tasks or agents.
	MaxItems = 10000
	// maxText limits an id, and cuts a name.
	maxText = 512
	// maxNamed is how many of a reply's faults are described. The rest are only counted.
	maxNamed = 16
)

// Faults is what was wrong with single items of a reply.
type Faults struct {
	// Named describes the first few. Its texts hold ids and the names of fields, and no other value.
	Named []error
	// Malformed counts the items that were left out or lack a field, and Excess those past MaxItems.
	Malformed, Excess int
}

func (f *Faults) add(format string, args ...any) {
	if f.Malformed++; len(f.Named) < maxNamed {
		f.Named = append(f.Named, fmt.Errorf(format, args...))
	}
}

// merge adds the faults of a list inside an item.
func (f *Faults) merge(inner Faults, of item) {
	f.Malformed += inner.Malformed
	f.Excess += inner.Excess
	for _, err := range inner.Named[:min(len(inner.Named), maxNamed-len(f.Named))] {
		kind, id := of.identify()
		f.Named = append(f.Named, fmt.Errorf("%s %q: %w", kind, id, err))
	}
}

type item interface {
	identify() (kind, id string)
}

// list is an array whose items are decoded one by one, so that a bad one costs only itself.
type list[T item] struct {
	items   []T
	faults  Faults
	present bool
}

// UnmarshalJSON implements json.Unmarshaler.
func (l *list[T]) UnmarshalJSON(data []byte) error {
	*l = list[T]{}
	decoder := json.NewDecoder(bytes.NewReader(data))
	first, _ := decoder.Token() // the caller has checked the syntax, so only a huge number fails
	if l.present = first == json.Delim('['); !l.present {
		if string(data) != "null" {
			kind, _ := (*new(T)).identify()
			l.faults.add("the list of %ss has the wrong type", kind)
		}
		return nil
	}
	for decoder.More() {
		var next T
		var mismatch *json.UnmarshalTypeError
		if err := decoder.Decode(&next); err != nil && !errors.As(err, &mismatch) {
			return err
		}
		switch kind, id := next.identify(); {
		case !validID(id):
			l.faults.add("%s %q: no usable id", kind, cut(id))
		case len(l.items) >= MaxItems:
			l.faults.Excess++
		default:
			if l.items = append(l.items, next); mismatch != nil {
				l.faults.add("%s %q: the field %q has the wrong type", kind, id, mismatch.Field)
			}
		}
	}
	return nil
}

func validID(id string) bool { return id != "" && len(id) <= maxText }

func cut(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.Clone(strings.ToValidUTF8(text[:maxText], ""))
}
