// Package unwind turns a raw sample into frames: addresses in a process become
// offsets in files, which mean the same in every process and outlast it.
package unwind
