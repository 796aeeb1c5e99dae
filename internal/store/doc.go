// Package store keeps profiles in a directory of append-only pprof files, and
// merges the ones that a selection matches. An append is on disk and visible
// when it returns, and a crash at any moment loses no append that did.
//
// An append runs from append.go through encode.go to writer.go. A query runs
// from scan_files.go and scan.go, which read segments (read.go) or roll-ups (rollup_scan.go),
// either to merge.go, fit.go and rows.go for a profile, or to plot.go for
// timelines. kind.go and overlap.go choose what may be added up, and source.go
// follows what was observed. streams.go, volume.go and allowance.go give each
// producer its share. compact.go merges small files and makes the roll-ups.
//
// The format is described in docs/store.md, and every later version reads it.
package store
