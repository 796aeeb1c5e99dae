// Package unwind turns a raw sample into frames. Addresses in a process become
// offsets in files, which mean the same in every process and outlast it.
//
// A [Walker] moves a [Cursor] over the copy of the stack, a frame at a time. For
// each step it asks, in this order: the runtimes that are attached to the
// process, a runtime's rules for the file, the file's call frame information,
// and the frame pointer. It knows runtimes only through the interface [Runtimes].
// Generated code has no file, so where its frame pointer is in doubt, its
// instructions are read from the process.
//
// A walk never waits. If it needs a read, it leaves that pending with its
// fetch.Fetcher and returns a stack that is to be thrown away.
package unwind
