package status

import (
	"net/url"
	"strings"
)

// sampleTypes has the type that the viewer opens for each of Go's profiles.
var sampleTypes = map[string]string{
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
	if sampleType := sampleTypes[scrape.Profile]; sampleType != "" {
		query.Set("type", sampleType)
	}
	if query.Get("type") == "delay" { // block and mutex share it
		query.Set("profile.name", scrape.Profile)
	}
	return flameGraph(query)
}
