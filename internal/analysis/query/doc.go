// Package query answers GET /pprof from a store: it parses the parameters,
// merges what they select, and writes one profile that go tool pprof can read.
package query
