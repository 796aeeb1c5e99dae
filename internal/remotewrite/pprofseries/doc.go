// Package pprofseries turns OTLP profiles into what Pyroscope and Parca both
// take: pprof profiles of bounded size, each under a name and a set of labels
// in the manner of Prometheus.
package pprofseries
