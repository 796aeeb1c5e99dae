// Package store keeps profiles in a directory of append-only pprof files, and
// merges the ones that a selection matches. An append is on disk and visible
// when it returns, and a crash at any moment loses no append that did.
//
// The format is described in docs/store.md, and every later version reads it.
package store
