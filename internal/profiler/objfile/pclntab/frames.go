package pclntab

// The bits of a record's flag field, runtime's abi.FuncFlag.
const (
	flagTopFrame = 1
	flagSPWrite  = 2
)

// FrameSizes gives the distance from the stack pointer to the function's
// caller's frame, for each range of its addresses.
func (f Function) FrameSizes() ([]Step, error) { return f.steps(f.field(fieldStackTable)) }

// Outermost reports whether the function is the first of a goroutine or a thread.
func (f Function) Outermost() bool { return f.flags()&flagTopFrame != 0 }

// SwitchesStack reports whether the function sets the stack pointer, so that FrameSizes do not hold.
func (f Function) SwitchesStack() bool { return f.flags()&flagSPWrite != 0 }

// flags were added in Go 1.17, in what had been padding.
func (f Function) flags() byte {
	switch f.table.header.magic {
	case magicGo120:
		return f.record[37]
	case magicGo116, magicGo118:
		return f.record[33]
	}
	return 0
}
