package naming

import (
	"maps"
	"math/rand/v2"
	"strings"
	"time"
)

const (
	// maxValue cuts what a tenant wrote.
	maxValue    = 512
	maxWarnings = 1024

	firstRetry, lastRetry = time.Second, 30 * time.Second
)

// Clip returns valid UTF-8 of bounded length, which holds on to no more than that.
func Clip(text string) string {
	if len(text) > maxValue {
		text = strings.Clone(text[:maxValue])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Clipped clips each value in place, and removes those that are empty.
func Clipped(attributes map[string]string) map[string]string {
	maps.DeleteFunc(attributes, func(_, value string) bool { return value == "" })
	for key, value := range attributes {
		attributes[key] = Clip(value)
	}
	return attributes
}

// Once keeps a warning from being repeated, until very many others have been given.
type Once struct{ given map[string]bool }

// First reports whether a text is new.
func (o *Once) First(text string) bool {
	if o.given[text] {
		return false
	} else if o.given == nil || len(o.given) >= maxWarnings {
		o.given = map[string]bool{}
	}
	o.given[text] = true
	return true
}

// Backoff spaces out the attempts to reach an API.
type Backoff struct{ last time.Duration }

// Next is how long to wait. A random part keeps a cluster's nodes from all returning at once.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, firstRetry), lastRetry)
	return b.last/2 + rand.N(b.last/2)
}
