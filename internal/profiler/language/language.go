//go:build linux && (amd64 || arm64)

// Package language shows programs in their runtimes' own terms. Each runtime is
// a package below this one, which adds to a stack once its native frames are known.
package language

import (
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/process"
)

// Language is one runtime. Only Recognize may be called concurrently.
type Language interface {
	// Recognize returns nil for code that is not the runtime's. The file is nil where there is none.
	// It may block on the file, and fails only if that cannot be read just now.
	Recognize(source objfile.Source, file *objfile.File) (Program, error)
	// EndInterval forgets what is no longer needed, and returns the bytes that are still held.
	EndInterval() int
}

// Program is one build of a runtime, whichever process runs it.
type Program interface {
	// Read is given each stack that goes through the program, with one of the program's mappings. The stack has a native frame.
	// It asks for what the kernel should copy of later samples by changing the stack's Hints.
	Read(*Stack, *process.Mapping)
}

// Drop is a kind of thing that a runtime left out.
type Drop string

// The kinds.
const (
	DropPythonFrames Drop = "python_frames"
	DropJITFile      Drop = "jit_file"
	DropJITEntry     Drop = "jit_entry"
	DropGoLabel      Drop = "go_label"
)

// Drops lists them all.
var Drops = []Drop{DropPythonFrames, DropJITFile, DropJITEntry, DropGoLabel}

// Note says how a runtime is being read. Its texts are constant, and never a workload's.
type Note struct {
	Runtime string
	// Lack is empty if all is well. Otherwise it says what is missing, and what to do.
	Lack string
}
