// Package scrape pulls pprof profiles over HTTP, and decodes each into one OTLP
// message. A target is trusted with nothing: whatever it sends, or fails to
// send, costs that scrape alone, within limits of time and memory.
package scrape
