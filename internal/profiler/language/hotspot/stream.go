//go:build linux && (amd64 || arm64)

package hotspot

// stream decodes the VM's compressed integers, in the encoding that it calls UNSIGNED5.
type stream struct {
	data []byte
	// excluded is 1 from JDK 20, where no byte of an integer is zero.
	excluded uint32
	// failed is set once a read has passed the end.
	failed bool
}

func (s *stream) byte() byte {
	if len(s.data) == 0 {
		s.failed = true
		return 0
	}
	b := s.data[0]
	s.data = s.data[1:]
	return b
}

func (s *stream) unsigned() (sum uint32) {
	const longest, firstHigh = 5, 192
	for i := range longest {
		b := uint32(s.byte())
		sum += (b - s.excluded) << (6 * i)
		if b < firstHigh {
			break
		}
	}
	return sum
}

func (s *stream) signed() int32 {
	u := s.unsigned()
	return int32(u>>1) ^ -int32(u&1)
}

// lineStart is where a line's bytecodes begin.
type lineStart struct{ bci, line uint16 }

// lines decodes a method's table of them. It gives nil for one that has no end.
func (s *stream) lines() (starts []lineStart) {
	const end, long = 0, 0xff
	var bci, line int32
	for {
		switch b := s.byte(); {
		case s.failed:
			return nil
		case b == end:
			return starts
		case b == long:
			bci += s.signed()
			line += s.signed()
		default:
			bci += int32(b >> 3)
			line += int32(b & 7)
		}
		starts = append(starts, lineStart{uint16(bci), uint16(line)})
	}
}
