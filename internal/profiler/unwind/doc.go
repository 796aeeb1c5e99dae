// Package unwind turns a raw sample into frames. It walks the copy of the stack
// with the rules in each file's call frame information or Go's pclntab, and by
// frame pointer where there are none. Addresses in a process become offsets in
// files, which mean the same in every process and outlast it.
package unwind
