package objfile

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"
)

// maxChecksummed limits a debug file that only its checksum can vouch for.
const maxChecksummed = 1 << 30

// HasDWARF reports whether the file describes its own code.
func (e *ELF) HasDWARF() bool { return e.Section(".debug_info", ".zdebug_info") != nil }

// link reads a section that starts with a name.
func (e *ELF) link(section string) (name string, rest []byte) {
	s := e.Section(section)
	if s == nil {
		return "", nil
	}
	data, _ := e.Bytes(s.Offset, s.Size, MaxName)
	before, rest, _ := bytes.Cut(data, []byte{0})
	return string(before), rest
}

// debugLink returns the name and checksum of the file's debug file. A name with a directory in it is no name.
func (e *ELF) debugLink() (name string, checksum uint32) {
	name, rest := e.link(".gnu_debuglink")
	if len(rest) < 4 || strings.Contains(name, "/") || name == "." || name == ".." {
		return "", 0
	}
	return name, binary.LittleEndian.Uint32(rest[len(rest)-4:])
}

// SupplementLink returns the path and build id of the file that dwz moved some of this one's DWARF to.
func (e *ELF) SupplementLink() (path, buildID string) {
	path, id := e.link(".gnu_debugaltlink")
	if len(id) > maxBuildID {
		return "", ""
	}
	return path, hex.EncodeToString(id)
}

// CheckDebug reports whether Debug was made from this file. Without a build id it reads all of Debug.
func (f *File) CheckDebug() error {
	if f.BuildIDs.GNU != "" && f.BuildIDs.GNU == f.Debug.BuildIDs.GNU {
		return nil
	}
	name, want := f.debugLink()
	if f.Debug.Size > maxChecksummed {
		return fmt.Errorf("%w: the debug file %q has no build id, and %d bytes", ErrTooLarge, name, f.Debug.Size)
	}
	var sum uint32
	err := f.Debug.EachChunk(0, f.Debug.Size, func(_ uint64, chunk []byte) bool {
		sum = crc32.Update(sum, crc32.IEEETable, chunk)
		return true
	})
	if err == nil && sum != want {
		return Malformed("the debug file %q has the checksum %#x, not %#x", name, sum, want)
	}
	return err
}
