// Package resource writes a target's labels as OTLP attributes, the same way for every signal.
package resource

import (
	"maps"
	"slices"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// imageTags is a list in the semantic conventions. A container has the one tag that it was started with.
const imageTags = "container.image.tags"

// Put adds the labels in order, and returns an upper bound on their encoded size.
func Put(attributes pcommon.Map, labels map[string]string) (bytes int) {
	const attributeBytes = 24
	attributes.EnsureCapacity(len(labels))
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if key == imageTags {
			attributes.PutEmptySlice(key).AppendEmpty().SetStr(labels[key])
		} else {
			attributes.PutStr(key, labels[key])
		}
		bytes += attributeBytes + len(key) + len(labels[key])
	}
	return bytes
}
