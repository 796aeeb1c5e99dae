//go:build linux && (amd64 || arm64)

package cpython

import (
	"encoding/binary"
	"math"
	"slices"
)

// layout has each field's offset in its structure. One that a version lacks is zero.
type layout [fields]uint16

const (
	// From 3.13, layouts.go has for these the places in _Py_DebugOffsets at which the interpreter publishes them.
	runtimeInterpreters = iota
	interpreterNext
	interpreterThreads
	threadNext
	threadID
	threadFrame
	framePrevious
	frameCode
	frameInstruction
	// frameDetail is a frame's globals up to 3.10, whether C called it in 3.11, and its owner after that.
	frameDetail
	objectType
	codeName
	codeFile
	codeFirstLine
	codeLines
	codeInstructions
	bytesLength
	bytesData
	stringLength
	stringState

	minorVersion
	asciiData
	compactData
	cframeFrame
	cframePrevious
	// leastEntryOwner marks a frame that is on the C stack, and stands for a call from C.
	leastEntryOwner
	dictKeys
	functionCode
	functionClosure
	functionQualifiedName
	typeFlags
	typeDict
	fields
)

// publishedSize covers the published fields that are read.
const publishedSize = 1024

func layoutOf(minor int) (l layout, known bool) {
	i := slices.IndexFunc(layouts, func(l layout) bool { return int(l[minorVersion]) == minor })
	if i < 0 {
		return l, false
	}
	return layouts[i], true
}

// resolve takes the offsets that the interpreter publishes at the start of _PyRuntime, and reports whether the kernel can use them.
func (l *layout) resolve(published *[publishedSize]byte) bool {
	for field := range minorVersion {
		most := uint64(math.MaxUint8 - 8)
		if field <= interpreterThreads {
			most = math.MaxUint16
		}
		offset := binary.LittleEndian.Uint64(published[l[field]:])
		if l[field] = uint16(offset); offset > most {
			return false
		}
	}
	return true
}

func (l *layout) at(field int, object uint64) uint64 { return object + uint64(l[field]) }

// codeSize covers the fields of a code object that are read.
func (l *layout) codeSize() uint16 {
	return max(l[objectType], l[codeName], l[codeFile], l[codeLines], l[codeFirstLine]) + 8
}

// forKernel lacks the addresses.
func (l *layout) forKernel() kernelSettings {
	b := func(field int) uint8 { return uint8(l[field]) }
	return kernelSettings{
		InterpreterNext: l[interpreterNext], InterpreterThreads: l[interpreterThreads],
		ThreadNext: b(threadNext), ThreadId: b(threadID), ThreadFrame: b(threadFrame), CframeFrame: b(cframeFrame), HasCframe: min(b(cframeFrame)+b(cframePrevious), 1),
		FrameSize:     max(b(framePrevious), b(frameCode), b(frameInstruction), b(frameDetail))&^7 + 8,
		FramePrevious: b(framePrevious), FrameCode: b(frameCode), FrameInstruction: b(frameInstruction), FrameDetail: b(frameDetail),
		ObjectType: b(objectType), CodeSize: uint8(l.codeSize()), CodeName: b(codeName), CodeFile: b(codeFile), CodeLines: b(codeLines), CodeFirstLine: b(codeFirstLine),
		StringLength: b(stringLength), StringState: b(stringState), AsciiData: b(asciiData), CompactData: b(compactData),
	}
}
