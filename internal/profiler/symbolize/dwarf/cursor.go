package dwarf

import (
	"encoding/binary"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// cursor reads one section, and holds one page of it.
type cursor struct {
	*work
	file    *objfile.ELF
	section *section
	id      sectionID

	at, pageStart uint64
	page          []byte
}

func (c *cursor) seek(offset uint64) *cursor {
	c.at = offset
	return c
}

// before reports whether there is more to read up to an offset.
func (c *cursor) before(end uint64) bool { return c.at < end && c.err == nil }

func (c *cursor) skip(bytes uint64) {
	if bytes > c.section.size {
		c.malformed("%d bytes at %#x are more than .debug_%s has", bytes, c.at, sectionNames[c.id])
		return
	}
	c.at += bytes
}

func (c *cursor) byte() byte {
	if i := c.at - c.pageStart; i < uint64(len(c.page)) {
		c.at++
		return c.page[i]
	}
	return c.turnPage()
}

func (c *cursor) turnPage() byte {
	if c.at >= c.section.size {
		c.malformed("offset %#x lies outside .debug_%s", c.at, sectionNames[c.id])
	}
	if !c.inTime() {
		return 0
	}
	if c.page == nil {
		c.page = make([]byte, min(c.section.size, pageBytes))
	}
	c.pageStart = c.at - c.at%pageBytes
	c.page = c.page[:min(c.section.size-c.pageStart, pageBytes)]
	if err := c.section.readPage(c.file, c.pageStart, c.page); err != nil {
		c.page = c.page[:0]
		c.fail(err)
		return 0
	}
	c.at++
	return c.page[c.at-1-c.pageStart]
}

func (c *cursor) uint(size uint8) (value uint64) {
	if i := c.at - c.pageStart; i < uint64(len(c.page)) && i+8 <= uint64(len(c.page)) && size <= 8 {
		c.at += uint64(size)
		return binary.LittleEndian.Uint64(c.page[i:]) & (1<<(8*uint(size)) - 1)
	}
	for i := range size {
		value |= uint64(c.byte()) << (8 * i)
	}
	return value
}

func (c *cursor) leb() (value uint64, bits uint) {
	for bits < 128 {
		b := c.byte()
		value |= uint64(b&0x7f) << bits
		bits += 7
		if b < 0x80 {
			return value, bits
		}
	}
	c.malformed("a number at %#x of .debug_%s does not end", c.at, sectionNames[c.id])
	return 0, bits
}

func (c *cursor) uleb() uint64 {
	if i := c.at - c.pageStart; i < uint64(len(c.page)) && c.page[i] < 0x80 {
		c.at++
		return uint64(c.page[i])
	}
	value, _ := c.leb()
	return value
}

func (c *cursor) sleb() int64 {
	value, bits := c.leb()
	spare := 64 - min(bits, 64)
	return int64(value<<spare) >> spare
}

// length reads what starts a unit, and returns its end and the size of the offsets in it.
func (c *cursor) length() (end uint64, offsetSize uint8) {
	length, offsetSize := c.uint(4), uint8(4)
	if length == 0xffffffff {
		length, offsetSize = c.uint(8), 8
	}
	if c.err == nil && length > c.section.size-c.at {
		c.malformed("a unit at %#x runs past the end of .debug_%s", c.at, sectionNames[c.id])
	}
	return c.at + length, offsetSize
}

// skipString reports whether the string had any text.
func (c *cursor) skipString() bool {
	start := c.at
	for c.byte() != 0 {
		continue
	}
	return c.at > start+1 && c.err == nil
}

func (c *cursor) string() string {
	text := make([]byte, 0, 256)
	for b := c.byte(); b != 0 && len(text) < objfile.MaxName; b = c.byte() {
		text = append(text, b)
	}
	return string(text)
}
