package pprofseries

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pprofile"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
)

const (
	maxNameBytes = 128
	// maxValueBytes is Pyroscope's default limit.
	maxValueBytes = 2048
	// sampleRoom is what a series leaves of MaxLabels for its samples. Those of the perf receiver have three.
	sampleRoom = 4

	keyServiceName = "service.name"
)

// preferred lists the attributes that get a label first, where there is no room for all.
var preferred = []string{
	keyServiceName, "service.instance.id", otlpprofile.KeyName, "host.name", "service.version",
	"k8s.namespace.name", "k8s.pod.name", "k8s.container.name", "container.name", "cgroup.path",
	"off_cpu.state", "process.executable.name", "thread.name",
}

// Label is a label of a series.
type Label struct{ Name, Value string }

func (c *Converter) seriesLabels(tables otlpprofile.Tables, resource pcommon.Resource, p pprofile.Profile) []Label {
	var attributes []otlpprofile.Label
	for key, value := range resource.Attributes().All() {
		attributes = otlpprofile.AppendLabels(attributes, key, value, "")
	}
	attributes = slices.DeleteFunc(tables.AppendAttributes(attributes, p.AttributeIndices()), func(l otlpprofile.Label) bool {
		return l.Key == otlpprofile.KeyTemporality || strings.HasPrefix(l.Key, "pprof.") || l.Text() == "" || c.Exclude(l.Key)
	})
	if !slices.ContainsFunc(attributes, func(l otlpprofile.Label) bool { return l.Key == keyServiceName }) {
		attributes = append(attributes, otlpprofile.Label{Key: keyServiceName, Str: "unknown_service"})
	}
	return c.choose(attributes, c.MaxLabels-sampleRoom, nil)
}

// sampleLabels leaves out numbers, which neither backend stores.
func (c *Converter) sampleLabels(series []Label, attributes []otlpprofile.Label) []otlpprofile.Label {
	attributes = slices.DeleteFunc(attributes, func(l otlpprofile.Label) bool { return l.IsNum || l.Str == "" || c.Exclude(l.Key) })
	var labels []otlpprofile.Label
	for _, l := range c.choose(attributes, c.MaxLabels-len(series), series) {
		labels = append(labels, otlpprofile.Label{Key: l.Name, Str: l.Value})
	}
	return labels
}

// choose makes up to room labels, none with a name that is taken. The items of a list are joined by commas.
func (c *Converter) choose(attributes []otlpprofile.Label, room int, taken []Label) []Label {
	slices.SortStableFunc(attributes, func(a, b otlpprofile.Label) int {
		return cmp.Or(cmp.Compare(rank(a.Key), rank(b.Key)), cmp.Compare(a.Key, b.Key))
	})
	var labels []Label
	lost := 0
	for len(attributes) > 0 {
		key, value := attributes[0].Key, attributes[0].Text()
		for attributes = attributes[1:]; len(attributes) > 0 && attributes[0].Key == key; attributes = attributes[1:] {
			if len(value) < maxValueBytes {
				value += "," + attributes[0].Text()
			}
		}
		name := labelName(key)
		if has(taken, name) {
			name = "exported_" + name
		}
		if len(labels) >= room || has(taken, name) || has(labels, name) {
			lost++
			continue
		}
		if len(value) > maxValueBytes {
			value = strings.ToValidUTF8(value[:maxValueBytes], "")
		}
		labels = append(labels, Label{name, value})
	}
	if lost > 0 {
		c.Lost(ExtraLabel, lost)
	}
	sortLabels(labels)
	return labels
}

func sortLabels(labels []Label) {
	slices.SortFunc(labels, func(a, b Label) int { return cmp.Compare(a.Name, b.Name) })
}

func rank(key string) uint { return uint(slices.Index(preferred, key)) } // -1 sorts last.

func has(labels []Label, name string) bool {
	return slices.ContainsFunc(labels, func(l Label) bool { return l.Name == name })
}

// labelName never begins with two underscores: such labels are instructions to a backend.
func labelName(key string) string {
	name := identifier(key)
	if name == "" || strings.HasPrefix(name, "__") || name[0] <= '9' {
		return "key_" + name
	}
	return name
}

func identifier(text string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, text[:min(len(text), maxNameBytes)])
}
