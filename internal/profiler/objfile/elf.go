package objfile

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
)

// Limits on the headers. debug/elf has none: it inflates a compressed table of
// section names to any size, and refuses a file whose section headers are cut off.
const (
	maxSegments     = 1024
	maxSections     = 4096
	maxSectionNames = 1 << 20
	maxSectionName  = 64
)

// Segment is a program header.
type Segment struct {
	Type                  elf.ProgType
	Flags                 elf.ProgFlag
	Offset, Address, Size uint64
	MemorySize, Alignment uint64
}

// Section is a section header.
type Section struct {
	Name                  string
	Type                  elf.SectionType
	Flags                 elf.SectionFlag
	Offset, Address, Size uint64
	Link                  uint32
}

// ELF is the headers of a little-endian ELF file, with the way to read the rest.
type ELF struct {
	io.ReaderAt
	Size     uint64
	Machine  elf.Machine
	WordSize int
	Segments []Segment
	// Sections is empty if their headers are missing or damaged.
	Sections []Section
}

// Fields reads consecutive little-endian fields. Past the end they are zero.
type Fields struct {
	Data     []byte
	WordSize int
}

// Uint reads a field of up to eight bytes.
func (f *Fields) Uint(size int) uint64 {
	if len(f.Data) >= 8 {
		value := binary.LittleEndian.Uint64(f.Data) & (1<<(8*uint(size)) - 1)
		f.Data = f.Data[size:]
		return value
	}
	var field [8]byte
	f.Data = f.Data[copy(field[:size], f.Data):]
	return binary.LittleEndian.Uint64(field[:])
}

// Word reads an address or a size.
func (f *Fields) Word() uint64 { return f.Uint(f.WordSize) }

// Skip passes over bytes.
func (f *Fields) Skip(size int) { f.Data = f.Data[min(size, len(f.Data)):] }

// ReadELF reads the headers of a file of the given size.
func ReadELF(r io.ReaderAt, size uint64) (*ELF, error) {
	e := &ELF{ReaderAt: r, Size: size}
	header, err := e.Bytes(0, 64, 64)
	if err != nil {
		return nil, fmt.Errorf("ELF header: %w", err)
	}
	if !bytes.HasPrefix(header, []byte(elf.ELFMAG)) {
		return nil, Malformed("not an ELF file")
	}
	class := elf.Class(header[elf.EI_CLASS])
	if class != elf.ELFCLASS32 && class != elf.ELFCLASS64 || elf.Data(header[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, Malformed("not a little-endian ELF file of 32 or 64 bits")
	}
	e.WordSize = 4 * int(class)

	f := e.Fields(header[elf.EI_NIDENT+2:])
	e.Machine = elf.Machine(f.Uint(2))
	f.Skip(4 + e.WordSize) // version, entry point
	segmentsAt, sectionsAt := f.Word(), f.Word()
	f.Skip(4 + 2) // flags, header size
	segmentSize, segmentCount, sectionSize, sectionCount, names := f.Uint(2), f.Uint(2), f.Uint(2), f.Uint(2), f.Uint(2)

	e.Segments = make([]Segment, 0, min(segmentCount, maxSegments))
	if err := e.eachHeader(segmentsAt, segmentSize, segmentCount, maxSegments, e.addSegment); err != nil {
		return nil, fmt.Errorf("ELF program headers: %w", err)
	}
	e.readSections(sectionsAt, sectionSize, sectionCount, names)
	return e, nil
}

func (e *ELF) eachHeader(offset, size, count, limit uint64, visit func(Fields)) error {
	const largestHeader = 64
	if count > limit || size > largestHeader {
		return Malformed("%d entries of %d bytes are too many or too large", count, size)
	}
	data, err := e.Bytes(offset, size*count, limit*largestHeader)
	for ; len(data) > 0; data = data[size:] {
		visit(e.Fields(data[:size]))
	}
	return err
}

func (e *ELF) addSegment(f Fields) {
	s := Segment{Type: elf.ProgType(f.Uint(4))}
	if e.WordSize == 8 {
		s.Flags = elf.ProgFlag(f.Uint(4))
	}
	s.Offset, s.Address = f.Word(), f.Word()
	f.Skip(e.WordSize) // physical address
	s.Size, s.MemorySize = f.Word(), f.Word()
	if e.WordSize == 4 {
		s.Flags = elf.ProgFlag(f.Uint(4))
	}
	s.Alignment = f.Word()
	e.Segments = append(e.Segments, s)
}

func (e *ELF) readSections(offset, size, count, namesIndex uint64) {
	e.Sections = make([]Section, 0, min(count, maxSections))
	nameOffsets := make([]uint64, 0, cap(e.Sections))
	err := e.eachHeader(offset, size, count, maxSections, func(f Fields) {
		nameOffsets = append(nameOffsets, f.Uint(4))
		e.Sections = append(e.Sections, Section{
			Type: elf.SectionType(f.Uint(4)), Flags: elf.SectionFlag(f.Word()),
			Address: f.Word(), Offset: f.Word(), Size: f.Word(), Link: uint32(f.Uint(4)),
		})
	})
	if err != nil || namesIndex >= uint64(len(e.Sections)) {
		return
	}
	names, _ := e.Bytes(e.Sections[namesIndex].Offset, e.Sections[namesIndex].Size, maxSectionNames)
	for i, at := range nameOffsets {
		if at < uint64(len(names)) {
			name, _, _ := bytes.Cut(names[at:min(at+maxSectionName, uint64(len(names)))], []byte{0})
			e.Sections[i].Name = string(name)
		}
	}
}

// HeaderBytes is about the memory that the headers hold.
func (e *ELF) HeaderBytes() int {
	return 1024 + 48*cap(e.Segments) + (56+maxSectionName/2)*cap(e.Sections)
}

// Fields starts to read fields of this file's word size.
func (e *ELF) Fields(data []byte) Fields { return Fields{Data: data, WordSize: e.WordSize} }

// Holds reports whether a range lies within the file.
func (e *ELF) Holds(offset, size uint64) bool { return offset <= e.Size && size <= e.Size-offset }

// Bytes reads a range that must lie within the file and be no larger than limit.
func (e *ELF) Bytes(offset, size, limit uint64) ([]byte, error) {
	if err := e.mustHold(offset, size); err != nil {
		return nil, err
	}
	if size > limit {
		return nil, Malformed("%d bytes at offset %d are over the limit of %d", size, offset, limit)
	}
	data := make([]byte, size)
	if err := e.Fill(data, offset); err != nil {
		return nil, err
	}
	return data, nil
}

// Fill is Bytes into the caller's buffer.
func (e *ELF) Fill(data []byte, offset uint64) error {
	if err := e.mustHold(offset, uint64(len(data))); err != nil {
		return err
	}
	if n, err := e.ReadAt(data, int64(offset)); n < len(data) {
		return fmt.Errorf("reading %d bytes at offset %d: %w", len(data), offset, err)
	}
	return nil
}

func (e *ELF) mustHold(offset, size uint64) error {
	if !e.Holds(offset, size) {
		return Malformed("%d bytes at offset %d lie outside a file of %d bytes", size, offset, e.Size)
	}
	return nil
}

// Section returns the first section with one of these names and with content in the file, or nil.
func (e *ELF) Section(names ...string) *Section {
	for _, name := range names {
		for i := range e.Sections {
			if s := &e.Sections[i]; s.Name == name && s.Type != elf.SHT_NOBITS {
				return s
			}
		}
	}
	return nil
}

// CodeAt returns the executable segment that holds a file offset, or nil.
func (e *ELF) CodeAt(offset uint64) *Segment {
	for i := range e.Segments {
		if s := &e.Segments[i]; s.Type == elf.PT_LOAD && s.Flags&elf.PF_X != 0 && offset-s.Offset < s.Size {
			return s
		}
	}
	return nil
}

// OffsetOf converts a virtual address to a file offset.
func (e *ELF) OffsetOf(address uint64) (uint64, bool) {
	for _, s := range e.Segments {
		if s.Type == elf.PT_LOAD && address-s.Address < s.Size {
			return address - s.Address + s.Offset, true
		}
	}
	return 0, false
}

// AddressOf converts a file offset to a virtual address.
func (e *ELF) AddressOf(offset uint64) (uint64, bool) {
	for _, s := range e.Segments {
		if s.Type == elf.PT_LOAD && offset-s.Offset < s.Size {
			return offset - s.Offset + s.Address, true
		}
	}
	return 0, false
}
