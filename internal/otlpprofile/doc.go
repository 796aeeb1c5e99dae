// Package otlpprofile builds and checks OTLP profiles, and converts them to and
// from pprof. Every component uses its one dictionary builder, validator and
// conversion, so that they all agree on what a profile means.
package otlpprofile
