package cfi

import "encoding/binary"

// cursor reads fields. After a read past the end, it gives zeros and has failed.
type cursor struct {
	data []byte
	// address is the virtual address of data[0].
	address uint64
	failed  bool
}

func (c *cursor) take(size uint64) []byte {
	if size > uint64(len(c.data)) {
		c.data, c.failed = nil, true
		return nil
	}
	taken := c.data[:size]
	c.data, c.address = c.data[size:], c.address+size
	return taken
}

func (c *cursor) unsigned(size uint64) uint64 {
	var field [8]byte
	copy(field[:], c.take(size))
	return binary.LittleEndian.Uint64(field[:])
}

func (c *cursor) signed(size uint64) int64 {
	return int64(c.unsigned(size)<<(64-8*size)) >> (64 - 8*size)
}

func (c *cursor) byte() uint8 { return uint8(c.unsigned(1)) }

func (c *cursor) leb128() (value uint64, bits uint) {
	for {
		b := c.byte()
		value, bits = value|uint64(b&0x7f)<<bits, bits+7
		if b&0x80 == 0 {
			return value, bits
		}
	}
}

func (c *cursor) uleb128() uint64 {
	value, _ := c.leb128()
	return value
}

func (c *cursor) sleb128() int64 {
	value, bits := c.leb128()
	unused := 64 - min(bits, 64)
	return int64(value<<unused) >> unused
}

// The parts of a DW_EH_PE pointer encoding.
const (
	encodingAbsolute = 0x00
	encodingFormat   = 0x0f
	encodingBase     = 0x70
	baseOwnAddress   = 0x10
)

// pointer reads an encoded pointer. It does not follow an indirect one.
func (c *cursor) pointer(encoding uint8) uint64 {
	var value uint64
	switch encoding & encodingBase {
	case encodingAbsolute:
	case baseOwnAddress:
		value = c.address
	default:
		c.failed = true
	}
	switch format := encoding & encodingFormat; format {
	case 0x0, 0x4, 0xc:
		return value + c.unsigned(8)
	case 0x1:
		return value + c.uleb128()
	case 0x2, 0x3:
		return value + c.unsigned(1<<(format-1))
	case 0x9:
		return value + uint64(c.sleb128())
	case 0xa, 0xb:
		return value + uint64(c.signed(1<<(format-9)))
	}
	c.failed = true
	return 0
}
