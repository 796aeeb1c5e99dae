package status

import (
	"net/url"
	"slices"
	"strings"
)

// usualTypes has the sample type that people look at first in each of Go's profiles.
var usualTypes = map[string]string{
	"cpu": "cpu", "heap": "inuse_space", "allocs": "alloc_space", "goroutine": "goroutine", "threadcreate": "threadcreate",
	"block": "delay", "mutex": "delay",
}

// literal makes a glob that matches one text alone.
var literal = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]")

func filterOn(labels map[string]string) url.Values {
	return url.Values{"service.instance.id": {literal.Replace(labels["service.instance.id"])}}
}

func flameGraph(query url.Values) string { return "./?" + query.Encode() + "#view=flame" }

// flameLink opens a target's flame graph in the viewer.
func flameLink(labels map[string]string) string { return flameGraph(filterOn(labels)) }

// scrapeLink opens one of a scrape target's profiles in the viewer. It is empty if the last scrape brought none.
func scrapeLink(labels map[string]string, scrape Scrape) string {
	if scrape.Error != "" {
		return ""
	}
	query := filterOn(labels)
	sampleType := usualTypes[scrape.Profile]
	if types := scrape.SampleTypes; len(types) > 0 && !slices.Contains(types, sampleType) {
		sampleType = types[0]
	}
	if sampleType != "" {
		query.Set("type", sampleType)
	}
	if sampleType == "delay" { // block and mutex share it
		query.Set("profile.name", scrape.Profile)
	}
	return flameGraph(query)
}
