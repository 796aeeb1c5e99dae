//go:build linux && (amd64 || arm64)

package bpf

import "unsafe"

// MaxPythonFrames is where the kernel cuts a chain of Python frames.
const MaxPythonFrames = 256

// The records of c/records.h that runtimes use.
type (
	// PythonLayout tells the kernel where a CPython process keeps things.
	PythonLayout = kernelPython
	// PythonFrame is one frame's fields as they were, unchecked.
	PythonFrame = kernelPythonFrame
	// Label is one of a goroutine's pprof labels.
	Label = kernelLabel
)

// Extras is what the kernel read of a runtime's state, as the sample's Hints asked.
type Extras struct {
	// Python lists the innermost first. CFrame is what its thread state pointed at.
	Python []PythonFrame
	CFrame uint64
	Labels []Label
	// Missing is how many labels were left out, or 1 if the chain of frames goes on.
	Missing int
}

func extrasOf(header *kernelSampleHeader, words []uint64) Extras {
	extras := Extras{CFrame: header.PythonCframe, Missing: int(header.ExtrasLeft)}
	if len(words) > 0 && header.Hints.Python.Interpreters != 0 {
		extras.Python = recordsIn[PythonFrame](words)
	} else if len(words) > 0 {
		extras.Labels = recordsIn[Label](words)
	}
	return extras
}

func recordsIn[T any](words []uint64) []T {
	var record T
	return unsafe.Slice((*T)(unsafe.Pointer(&words[0])), 8*len(words)/int(unsafe.Sizeof(record)))
}
