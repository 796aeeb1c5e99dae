package delta

import (
	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

// origin is a resource and a scope, which with a profile's name and type make a series.
type origin struct {
	id       hash
	producer otlpprofile.Producer
	// periodic is set if the scope has an interval, so that silence would be read as a gap.
	periodic bool
}

func originOf(resource hash, producer otlpprofile.Producer, scope pcommon.InstrumentationScope) origin {
	attributes := scope.Attributes()
	// A scrape target's id is among the scope's attributes. The rest of its resource may change while it runs.
	if _, hasSource := attributes.Get(otlpprofile.KeySource); hasSource && scope.Name() == otlpprofile.ScopeScrape {
		resource = hashOf([]byte(producer.Service))
	}
	_, periodic := attributes.Get(otlpprofile.KeyInterval)
	id := hashOf(appendText(appendText(hashMap(attributes).appendTo(resource.appendTo(nil)), scope.Name()), scope.Version()))
	return origin{id, producer, periodic}
}
