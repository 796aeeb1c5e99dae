//go:build linux && (amd64 || arm64)

package unwind

import "github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"

// Outcome is what came of a step.
type Outcome uint8

const (
	// Declined leaves the cursor as it was, for the next in line to move.
	Declined Outcome = iota
	// Stepped has moved the cursor to the caller.
	Stepped
	// Outermost is the first function of its thread or coroutine.
	Outermost
	// Failed could not read the caller. The walker works out whether the stack was cut, or has reached the start of its process.
	Failed
	// DeadEnd has a caller, and no way to it.
	DeadEnd
)

// SteppedIf turns the result of one of a Cursor's moves into an Outcome.
func SteppedIf(moved bool) Outcome {
	if moved {
		return Stepped
	}
	return Failed
}

// Stepper gets from a frame to its caller.
type Stepper interface {
	Step(*Cursor) Outcome
}

// RuleOpener is a runtime that keeps unwind rules of its own in a file.
type RuleOpener interface {
	// OpenRules may block on the file. It returns nil for rules that take over so many bytes.
	OpenRules(file *objfile.File, limit int) (Rules, error)
}

// Rules are those of one file. They are cached, and shared by all that run it, so they never change.
type Rules interface {
	Covers(address uint64) bool
	// Read returns the rules of the function around an address that is covered, or nil to leave it to the native ones. It may block on the file.
	Read(file *objfile.ELF, address uint64) (*Span, error)
	Bytes() int
}

// Span is the rules of a range of a file's virtual addresses.
type Span struct {
	Start, End uint64
	// Rows are in order.
	Rows []Row
}

// Row holds from its start up to the next row's. Its rule never declines.
type Row struct {
	Start uint64
	Rule  Stepper
}
