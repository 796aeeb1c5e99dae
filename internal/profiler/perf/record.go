package perf

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
)

// Kind says what a Record reports.
type Kind uint8

// The kinds of record.
const (
	// Fork: process PID was made by process Parent.
	Fork Kind = iota + 1
	// NewThread: process PID has more than one thread.
	NewThread
	// Exec: process PID runs a new program.
	Exec
	// Map: process PID mapped code.
	Map
	// Exit: the main thread of process PID ended. Other threads may run on.
	Exit
	// KernelCodeAdded and KernelCodeRemoved: a BPF program or a trampoline came or went.
	KernelCodeAdded
	KernelCodeRemoved
	// Gap: records from Time up to Until may be missing.
	Gap
)

// Record is one side-band record.
type Record struct {
	Kind        Kind
	Time, Until uint64
	PID, Parent uint32

	Start, Length, Offset     uint64
	Device, Inode, Generation uint64
	// Name is a mapped file's path, or the name of kernel code.
	Name string
}

// Record types and flags from linux/perf_event.h.
const (
	recordComm    = 3
	recordExit    = 4
	recordFork    = 7
	recordMmap2   = 10
	recordKsymbol = 17

	miscCommExec      = 1 << 13
	ksymbolUnregister = 1

	headerSize = 8
	timeSize   = 8
)

var native = binary.NativeEndian

// parseRecord decodes a whole record, which ends in its time. It reports false
// for one that says nothing about a visible process or the kernel's code.
func parseRecord(data []byte, paths *recentPaths) (Record, bool) {
	if len(data) < headerSize+8+timeSize {
		return Record{}, false
	}
	kind, misc := native.Uint32(data), native.Uint16(data[4:])
	body := data[headerSize : len(data)-timeSize]
	r := Record{Time: native.Uint64(data[len(data)-timeSize:]), PID: native.Uint32(body)}

	switch {
	case kind == recordFork && len(body) >= 16:
		r.Kind, r.Parent = Fork, native.Uint32(body[4:])
		if tid := native.Uint32(body[8:]); tid != r.PID {
			r.Kind = NewThread
		}
	case kind == recordExit && len(body) >= 16 && native.Uint32(body[8:]) == r.PID:
		r.Kind = Exit
	case kind == recordComm && misc&miscCommExec != 0:
		r.Kind = Exec
	case kind == recordMmap2 && len(body) > 64:
		// Some kernels set the build id flag on all records once any tool
		// asks for build ids. Ours still hold the inode, so it is ignored.
		r.Kind, r.Name = Map, paths.of(body[64:])
		r.Start, r.Length, r.Offset = native.Uint64(body[8:]), native.Uint64(body[16:]), native.Uint64(body[24:])
		r.Device = Device(native.Uint32(body[32:]), native.Uint32(body[36:]))
		r.Inode, r.Generation = native.Uint64(body[40:]), native.Uint64(body[48:])
	case kind == recordKsymbol && len(body) > 16:
		r.Kind, r.PID, r.Name = KernelCodeAdded, 0, cString(body[16:])
		r.Start, r.Length = native.Uint64(body), uint64(native.Uint32(body[8:]))
		if native.Uint16(body[14:])&ksymbolUnregister != 0 {
			r.Kind = KernelCodeRemoved
		}
		return r, true
	}
	return r, r.Kind != 0 && r.PID != 0
}

// Device packs a device number as Record.Device holds it.
func Device(major, minor uint32) uint64 { return uint64(major)<<32 | uint64(minor) }

func cString(b []byte) string {
	text, _, _ := bytes.Cut(b, []byte{0})
	return string(text)
}

// recentPaths spares the garbage collector: every exec maps the same few libraries.
type recentPaths [64]string

var pathSeed = maphash.MakeSeed()

func (paths *recentPaths) of(b []byte) string {
	const longest = 128
	text, _, _ := bytes.Cut(b, []byte{0})
	if len(text) > longest {
		return string(text)
	}
	recent := &paths[maphash.Bytes(pathSeed, text)%uint64(len(paths))]
	if *recent != string(text) {
		*recent = string(text)
	}
	return *recent
}
