package pprofseries

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/google/pprof/profile"
)

// PromoteSampleLabels makes a series for each set of sample labels, for a backend that stores none on
// samples. Each repeats the functions that it uses, so only the heaviest sets get one, up to limit.
// The other samples lose their labels. s is used up.
func PromoteSampleLabels(s *Series, limit int, lost func(Loss, int)) []*Series {
	type set struct {
		labels  map[string][]string
		samples []*profile.Sample
		weight  int64
	}
	var sets []*set
	var plain []*profile.Sample
	byText := map[string]*set{}
	for _, sample := range s.Profile.Sample {
		if len(sample.Label) == 0 {
			plain = append(plain, sample)
			continue
		}
		text := fmt.Sprintf("%q", sample.Label)
		if byText[text] == nil {
			byText[text] = &set{labels: sample.Label}
			sets = append(sets, byText[text])
		}
		in := byText[text]
		in.samples, in.weight = append(in.samples, sample), in.weight+sample.Value[len(sample.Value)-1]
		sample.Label = nil
	}
	slices.SortStableFunc(sets, func(a, b *set) int { return cmp.Compare(b.weight, a.weight) })

	var all []*Series
	for i, in := range sets {
		if i < limit {
			all = append(all, s.with(in.labels, in.samples))
		} else {
			plain = append(plain, in.samples...)
			lost(ExtraLabel, len(in.labels))
		}
	}
	return append(all, s.with(nil, plain))
}

// with returns a series like s, with more labels and other samples. Only Split may read its profile.
func (s *Series) with(labels map[string][]string, samples []*profile.Sample) *Series {
	out := *s
	out.Labels, out.Profile = slices.Clone(s.Labels), headerOf(s.Profile)
	for name, values := range labels {
		out.Labels = append(out.Labels, Label{name, values[0]})
	}
	sortLabels(out.Labels)
	out.Profile.Sample = samples
	return &out
}
