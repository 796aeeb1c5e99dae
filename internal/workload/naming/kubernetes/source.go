package kubernetes

import (
	"cmp"
	"context"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
)

type source struct{ options Options }

// New returns the source of pods' names.
func New(options Options) naming.Source { return source{options} }

func (source) Claim(s naming.Subject) naming.Key {
	if s.Pod == "" {
		return naming.Key{}
	}
	return cmp.Or(s.Key(naming.ByContainer), s.Key(naming.ByPod))
}

func (s source) Watch(ctx context.Context, feed naming.Feed) error {
	w := Watcher{Options: s.options, Warn: feed.Warn, Changed: func(pods map[string]*Pod) {
		entries := make(map[naming.Key]naming.Entry, 2*len(pods))
		for _, pod := range pods {
			// A container has its pod's names, and its pod's opting out, before the API knows its id.
			in := &naming.Pod{ID: pod.CgroupID, Entry: naming.Entry{Attributes: pod.Attributes, Excluded: pod.Excluded, HasPause: pod.HasPause}}
			entries[naming.Key{Kind: naming.ByPod, ID: in.ID}] = in.Entry
			for _, c := range pod.Containers {
				for _, id := range []string{c.ID, c.EarlierID} {
					if id != "" {
						entries[naming.Key{Kind: naming.ByContainer, ID: id}] = naming.Entry{Attributes: c.Attributes, In: in}
					}
				}
			}
		}
		feed.Publish(entries)
	}}
	return w.Watch(ctx)
}
