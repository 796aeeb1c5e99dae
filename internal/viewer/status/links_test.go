package status

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScrapesLinkHasATypeThatItBrought(t *testing.T) {
	labels := map[string]string{"service.instance.id": "a"}
	heap := []string{"inuse_space", "alloc_objects", "alloc_space", "inuse_objects"}
	for want, scrape := range map[string]Scrape{
		"./?service.instance.id=a&type=inuse_space#view=flame":              {Profile: "heap", SampleTypes: heap},
		"./?service.instance.id=a&type=alloc_space#view=flame":              {Profile: "allocs", SampleTypes: heap},
		"./?service.instance.id=a&type=space#view=flame":                    {Profile: "heap", SampleTypes: []string{"space", "objects"}},
		"./?service.instance.id=a&type=wall#view=flame":                     {Profile: "fgprof", SampleTypes: []string{"wall", "samples"}},
		"./?profile.name=mutex&service.instance.id=a&type=delay#view=flame": {Profile: "mutex", SampleTypes: []string{"delay", "contentions"}},
		"": {Profile: "heap", Error: "connection refused"},
	} {
		assert.Equal(t, want, scrapeLink(labels, scrape))
	}
}
