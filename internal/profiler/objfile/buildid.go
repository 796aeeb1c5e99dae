package objfile

import (
	"crypto/sha256"
	"debug/elf"
	"encoding/binary"
	"encoding/hex"
	"io"
)

// BuildIDs identify a file's content to a backend. Any may be empty.
type BuildIDs struct {
	GNU, Go string
	// HeadTailLength is the hash that the OpenTelemetry profiles specification defines.
	HeadTailLength string
}

const (
	maxNoteBytes = 16 << 10
	maxNoteAreas = 16
	maxBuildID   = 128
	noteGNUBuild = 3
	noteGoBuild  = 4
)

func (e *ELF) buildIDs() BuildIDs {
	var ids BuildIDs
	areas := 0
	read := func(offset, size uint64) {
		if areas++; areas <= maxNoteAreas {
			notes, _ := e.Bytes(offset, size, maxNoteBytes)
			ids.AddNotes(notes)
		}
	}
	// Go's linker leaves one of its notes out of the program headers, and dwz's files have none.
	for _, s := range e.Sections {
		if s.Type == elf.SHT_NOTE && (s.Flags&elf.SHF_ALLOC != 0 || s.Name == ".note.gnu.build-id") {
			read(s.Offset, s.Size)
		}
	}
	for _, s := range e.Segments {
		if s.Type == elf.PT_NOTE && ids.GNU == "" {
			read(s.Offset, s.Size)
		}
	}
	return ids
}

// AddNotes takes the build ids from a run of ELF notes.
func (ids *BuildIDs) AddNotes(notes []byte) {
	padded := func(size uint64) uint64 { return (size + 3) &^ 3 }
	for f := (Fields{Data: notes}); len(f.Data) >= 12; {
		nameSize, size, kind := f.Uint(4), f.Uint(4), f.Uint(4)
		if padded(nameSize)+size > uint64(len(f.Data)) {
			return
		}
		name, value := string(f.Data[:padded(nameSize)]), f.Data[padded(nameSize):][:size]
		switch {
		case size > maxBuildID:
		case name == "GNU\x00" && kind == noteGNUBuild:
			ids.GNU = hex.EncodeToString(value)
		case name == "Go\x00\x00" && kind == noteGoBuild:
			ids.Go = string(value)
		}
		f.Skip(int(padded(nameSize) + padded(size)))
	}
}

// headTailLength hashes the first and last 4 KiB of a file, and its length.
func headTailLength(r io.ReaderAt, size int64) (string, error) {
	hash, part := sha256.New(), make([]byte, min(size, 4096))
	for _, offset := range []int64{0, size - int64(len(part))} {
		if n, err := r.ReadAt(part, offset); n < len(part) {
			return "", err
		}
		hash.Write(part)
	}
	hash.Write(binary.BigEndian.AppendUint64(part[:0], uint64(size)))
	return hex.EncodeToString(hash.Sum(part[:0])[:16]), nil
}
