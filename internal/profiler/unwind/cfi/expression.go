package cfi

import "unsafe"

// maxOperations bounds an expression, which can loop.
const maxOperations = 256

// Thread is what an expression can read.
type Thread interface {
	Register(number uint64) (uint64, bool)
	Load(address uint64) (uint64, bool)
}

// values is an expression's stack. After an underflow or an overflow it has failed.
type values struct {
	items  [16]uint64
	depth  int
	failed bool
}

func (v *values) push(value uint64, ok bool) {
	if v.failed = v.failed || !ok || v.depth == len(v.items); !v.failed {
		v.items[v.depth] = value
		v.depth++
	}
}

func (v *values) pick(index int) uint64 {
	if v.failed = v.failed || index >= v.depth; v.failed {
		return 0
	}
	return v.items[v.depth-1-index]
}

func (v *values) pop() uint64 {
	value := v.pick(0)
	v.depth = max(v.depth-1, 0)
	return value
}

// Evaluate runs a DWARF expression that starts with one value on its stack: for a register's recipe, the CFA.
func Evaluate(expression string, initial uint64, thread Thread) (uint64, bool) {
	code := unsafe.Slice(unsafe.StringData(expression), len(expression)) // only read
	c, v := cursor{data: code}, values{items: [16]uint64{initial}, depth: 1}
	for operations := 0; len(c.data) > 0; operations++ {
		if op := c.byte(); op != 0x2f && op != 0x28 {
			v.apply(op, &c, thread)
		} else if distance := c.signed(2); op == 0x2f || v.pop() != 0 { // skip, bra
			target := c.address + uint64(distance)
			c = cursor{data: code, failed: c.failed}
			c.take(target)
		}
		if c.failed || v.failed || operations == maxOperations {
			return 0, false
		}
	}
	result := v.pop()
	return result, !v.failed
}

func (v *values) apply(op uint8, c *cursor, thread Thread) {
	switch {
	case op == 0x06: // deref
		v.push(thread.Load(v.pop()))
	case op == 0x94: // deref_size
		value, ok := thread.Load(v.pop())
		v.push(value&(1<<(8*c.unsigned(1))-1), ok)
	case 0x08 <= op && op <= 0x0f && op%2 == 0: // const1u to const8u
		v.push(c.unsigned(1<<((op-0x08)/2)), true)
	case 0x08 <= op && op <= 0x0f: // const1s to const8s
		v.push(uint64(c.signed(1<<((op-0x08)/2))), true)
	case op == 0x10: // constu
		v.push(c.uleb128(), true)
	case op == 0x11: // consts
		v.push(uint64(c.sleb128()), true)
	case op == 0x12: // dup
		v.push(v.pick(0), true)
	case op == 0x13: // drop
		v.pop()
	case op == 0x14: // over
		v.push(v.pick(1), true)
	case op == 0x15: // pick
		v.push(v.pick(int(c.byte())), true)
	case op == 0x16: // swap
		top, next := v.pop(), v.pop()
		v.push(top, true)
		v.push(next, true)
	case op == 0x1f: // neg
		v.push(-v.pop(), true)
	case op == 0x20: // not
		v.push(^v.pop(), true)
	case op == 0x23: // plus_uconst
		v.push(v.pop()+c.uleb128(), true)
	case 0x30 <= op && op <= 0x4f: // lit0 to lit31
		v.push(uint64(op-0x30), true)
	case 0x70 <= op && op <= 0x8f: // breg0 to breg31
		value, ok := thread.Register(uint64(op - 0x70))
		v.push(value+uint64(c.sleb128()), ok)
	case op == 0x92: // bregx
		value, ok := thread.Register(c.uleb128())
		v.push(value+uint64(c.sleb128()), ok)
	case op == 0x96: // nop
	default:
		right := v.pop()
		v.push(combine(op, v.pop(), right))
	}
}

func combine(op uint8, a, b uint64) (uint64, bool) {
	var holds bool
	switch op {
	case 0x1a:
		return a & b, true
	case 0x1c:
		return a - b, true
	case 0x1e:
		return a * b, true
	case 0x21:
		return a | b, true
	case 0x22:
		return a + b, true
	case 0x24:
		return a << b, true
	case 0x25:
		return a >> b, true
	case 0x26:
		return uint64(int64(a) >> b), true
	case 0x27:
		return a ^ b, true
	case 0x29:
		holds = a == b
	case 0x2a:
		holds = int64(a) >= int64(b)
	case 0x2b:
		holds = int64(a) > int64(b)
	case 0x2c:
		holds = int64(a) <= int64(b)
	case 0x2d:
		holds = int64(a) < int64(b)
	case 0x2e:
		holds = a != b
	default:
		return 0, false
	}
	if holds {
		return 1, true
	}
	return 0, true
}
