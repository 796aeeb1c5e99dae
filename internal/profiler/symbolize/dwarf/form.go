package dwarf

// class says how a value's number is to be taken.
type class uint8

const (
	absent class = iota
	constant
	address
	addressIndex
	rangesIndex
	// reference is an offset in .debug_info.
	reference
	// text is an offset in the value's section.
	text
	textIndex
)

// value is an attribute's, with nothing looked up yet: most are never needed.
type value struct {
	n       uint64
	class   class
	section sectionID
	// supplementary is set if the offset is in the file that dwz made of what several have in common.
	supplementary bool
}

// encoding is what the sizes of forms depend on.
type encoding struct {
	version                 uint16
	addressSize, offsetSize uint8
}

const (
	formAddr          = 0x01
	formBlock2        = 0x03
	formBlock4        = 0x04
	formData2         = 0x05
	formData4         = 0x06
	formData8         = 0x07
	formString        = 0x08
	formBlock         = 0x09
	formBlock1        = 0x0a
	formData1         = 0x0b
	formFlag          = 0x0c
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formRefAddr       = 0x10
	formRef1          = 0x11
	formRef2          = 0x12
	formRef4          = 0x13
	formRef8          = 0x14
	formRefUdata      = 0x15
	formIndirect      = 0x16
	formSecOffset     = 0x17
	formExprloc       = 0x18
	formFlagPresent   = 0x19
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formRefSup4       = 0x1c
	formStrpSup       = 0x1d
	formData16        = 0x1e
	formLineStrp      = 0x1f
	formRefSig8       = 0x20
	formImplicitConst = 0x21
	formLoclistx      = 0x22
	formRnglistx      = 0x23
	formRefSup8       = 0x24
	formStrx1         = 0x25
	formStrx2         = 0x26
	formStrx3         = 0x27
	formStrx4         = 0x28
	formAddrx1        = 0x29
	formAddrx2        = 0x2a
	formAddrx3        = 0x2b
	formAddrx4        = 0x2c
	formGNURefAlt     = 0x1f20
	formGNUStrpAlt    = 0x1f21
)

// value reads one form, in the unit that starts at the given offset.
func (c *cursor) value(form uint64, e encoding, unit uint64) value {
	if form == formIndirect {
		form = c.uleb()
	}
	switch form {
	case formAddr:
		return value{class: address, n: c.uint(e.addressSize)}
	case formAddrx:
		return value{class: addressIndex, n: c.uleb()}
	case formAddrx1, formAddrx2, formAddrx3, formAddrx4:
		return value{class: addressIndex, n: c.uint(uint8(form-formAddrx1) + 1)}

	case formData1, formFlag:
		return value{class: constant, n: c.uint(1)}
	case formData2, formData4, formData8:
		return value{class: constant, n: c.uint(2 << (form - formData2))}
	case formSdata:
		return value{class: constant, n: uint64(c.sleb())}
	case formUdata, formLoclistx:
		return value{class: constant, n: c.uleb()}
	case formSecOffset:
		return value{class: constant, n: c.uint(e.offsetSize)}
	case formRnglistx:
		return value{class: rangesIndex, n: c.uleb()}

	case formString:
		v := value{class: text, section: c.id, n: c.at}
		c.skipString()
		return v
	case formStrp, formStrpSup, formGNUStrpAlt:
		return value{class: text, section: secStr, n: c.uint(e.offsetSize), supplementary: form != formStrp}
	case formLineStrp:
		return value{class: text, section: secLineStr, n: c.uint(e.offsetSize)}
	case formStrx:
		return value{class: textIndex, n: c.uleb()}
	case formStrx1, formStrx2, formStrx3, formStrx4:
		return value{class: textIndex, n: c.uint(uint8(form-formStrx1) + 1)}

	case formRef1, formRef2, formRef4, formRef8:
		return value{class: reference, n: unit + c.uint(1<<(form-formRef1))}
	case formRefUdata:
		return value{class: reference, n: unit + c.uleb()}
	case formRefAddr:
		if e.version == 2 {
			return value{class: reference, n: c.uint(e.addressSize)}
		}
		return value{class: reference, n: c.uint(e.offsetSize)}
	case formGNURefAlt:
		return value{class: reference, n: c.uint(e.offsetSize), supplementary: true}
	case formRefSup4:
		return value{class: reference, n: c.uint(4), supplementary: true}
	case formRefSup8:
		return value{class: reference, n: c.uint(8), supplementary: true}

	case formBlock1:
		c.skip(c.uint(1))
	case formBlock2:
		c.skip(c.uint(2))
	case formBlock4:
		c.skip(c.uint(4))
	case formBlock, formExprloc:
		c.skip(c.uleb())
	case formRefSig8:
		c.skip(8)
	case formData16:
		c.skip(16)
	case formFlagPresent:
	default:
		c.malformed("unknown form %#x at %#x of .debug_%s", form, c.at, sectionNames[c.id])
	}
	return value{}
}
