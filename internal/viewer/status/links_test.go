package status

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAScrapesLinkHasATypeThatItBrought(t *testing.T) {
	labels := map[string]string{"service.instance.id": "a"}
	heap := []string{"alloc_objects", "alloc_space", "inuse_objects", "inuse_space"}
	for want, scrape := range map[string]Scrape{
		"./?service.instance.id=a&type=inuse_space#view=flame":              {Profile: "heap", SampleTypes: heap},
		"./?service.instance.id=a&type=alloc_space#view=flame":              {Profile: "allocs", SampleTypes: heap},
		"./?service.instance.id=a&type=space#view=flame":                    {Profile: "heap", SampleTypes: []string{"objects", "space"}},
		"./?service.instance.id=a&type=wall#view=flame":                     {Profile: "fgprof", SampleTypes: []string{"samples", "wall"}},
		"./?profile.name=mutex&service.instance.id=a&type=delay#view=flame": {Profile: "mutex", SampleTypes: []string{"contentions", "delay"}},
		"": {Profile: "heap", Error: "connection refused"},
	} {
		assert.Equal(t, want, scrapeLink(labels, scrape))
	}
}
