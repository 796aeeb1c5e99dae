package cfi

import (
	"sync"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// MaxRows limits the rules of one function.
	MaxRows = 16384
	// maxRemembered limits the nesting of DW_CFA_remember_state.
	maxRemembered = 32
	maxExpression = 256
)

// machine runs a function's call frame instructions.
type machine struct {
	cie           cie
	address       uint64
	rule, initial Rule
	remembered    []Rule
	// ignored takes the recipes of vector registers.
	ignored Recipe
	failed  bool
}

var idleMachines = sync.Pool{New: func() any { return new(machine) }}

// Rows calls visit with each rule, in order, and the address from which it
// holds. The rule is valid only during the call. After an error, the last rule
// visited holds for an unknown length.
func (f *Function) Rows(visit func(start uint64, rule *Rule)) error {
	m := idleMachines.Get().(*machine)
	defer idleMachines.Put(m)
	*m = machine{cie: f.cie, address: f.Start, remembered: m.remembered[:0]}
	m.rule = Rule{CFA: Recipe{How: Undefined}, ReturnAddress: f.cie.returnAddress, Signal: f.cie.signal}
	common, own := f.cie.instructions, f.instructions
	for len(common.data) > 0 {
		m.step(&common)
	}
	m.initial, m.address = m.rule, f.Start
	sound := func() bool { return !m.failed && !common.failed && !own.failed }

	for rows := 0; len(own.data) > 0 && m.address < f.End && sound(); {
		start := m.address
		if m.step(&own); m.address > start {
			visit(start, &m.rule)
			rows++
		}
		m.failed = m.failed || m.address < start || rows >= MaxRows
	}
	if !sound() {
		return objfile.Malformed("the unwind rules of the function at %#x cannot be read", f.Start)
	}
	if m.address < f.End {
		visit(m.address, &m.rule)
	}
	return nil
}

func (m *machine) recipe(register uint64) *Recipe {
	if register < Registers {
		return &m.rule.Registers[register]
	}
	return &m.ignored
}

func (m *machine) restore(register uint64) {
	if register < Registers {
		m.rule.Registers[register] = m.initial.Registers[register]
	}
}

func (m *machine) offset(value int64) int32 {
	m.failed = m.failed || value != int64(int32(value))
	return int32(value)
}

func (m *machine) scaled(value int64) int32 { return m.offset(value * m.cie.dataAlignment) }

func inRegister(register uint64, offset int32) Recipe {
	if register >= Registers {
		return Recipe{How: Undefined}
	}
	return Recipe{How: InRegister, Register: uint8(register), Offset: offset}
}

func (m *machine) expression(how How, c *cursor) Recipe {
	code := c.take(c.uleb128())
	if len(code) > maxExpression {
		return Recipe{How: Undefined}
	}
	return Recipe{How: how, Expression: string(code)}
}

// step runs one DW_CFA instruction. Go evaluates the calls in an assignment from left to right.
func (m *machine) step(c *cursor) {
	op := c.byte()
	operand, cfa := uint64(op&0x3f), &m.rule.CFA
	if op >= 0x40 {
		op &= 0xc0
	}
	switch op {
	case 0x40: // advance_loc
		m.address += operand * m.cie.codeAlignment
	case 0x80: // offset
		*m.recipe(operand) = Recipe{How: AtOffset, Offset: m.scaled(int64(c.uleb128()))}
	case 0xc0: // restore
		m.restore(operand)
	case 0x00, 0x2c, 0x2d: // nop, and arm64's notes on signed return addresses, which are always stripped
	case 0x01: // set_loc
		m.address = c.pointer(m.cie.encoding)
	case 0x02, 0x03, 0x04: // advance_loc1, 2 and 4
		m.address += c.unsigned(1<<(op-2)) * m.cie.codeAlignment
	case 0x05: // offset_extended
		*m.recipe(c.uleb128()) = Recipe{How: AtOffset, Offset: m.scaled(int64(c.uleb128()))}
	case 0x06: // restore_extended
		m.restore(c.uleb128())
	case 0x07: // undefined
		*m.recipe(c.uleb128()) = Recipe{How: Undefined}
	case 0x08: // same_value
		*m.recipe(c.uleb128()) = Recipe{How: SameValue}
	case 0x09: // register
		*m.recipe(c.uleb128()) = inRegister(c.uleb128(), 0)
	case 0x0a: // remember_state
		if m.failed = m.failed || len(m.remembered) >= maxRemembered; !m.failed {
			m.remembered = append(m.remembered, m.rule)
		}
	case 0x0b: // restore_state
		if m.failed = m.failed || len(m.remembered) == 0; !m.failed {
			last := len(m.remembered) - 1
			m.rule, m.remembered = m.remembered[last], m.remembered[:last]
		}
	case 0x0c: // def_cfa
		*cfa = inRegister(c.uleb128(), m.offset(int64(c.uleb128())))
	case 0x0d: // def_cfa_register
		*cfa = inRegister(c.uleb128(), cfa.Offset)
	case 0x0e: // def_cfa_offset
		cfa.Offset = m.offset(int64(c.uleb128()))
	case 0x0f: // def_cfa_expression; hand-written code returns from it with def_cfa_register alone
		offset := cfa.Offset
		*cfa = m.expression(IsExpression, c)
		cfa.Offset = offset
	case 0x10: // expression
		*m.recipe(c.uleb128()) = m.expression(AtExpression, c)
	case 0x11: // offset_extended_sf
		*m.recipe(c.uleb128()) = Recipe{How: AtOffset, Offset: m.scaled(c.sleb128())}
	case 0x12: // def_cfa_sf
		*cfa = inRegister(c.uleb128(), m.scaled(c.sleb128()))
	case 0x13: // def_cfa_offset_sf
		cfa.Offset = m.scaled(c.sleb128())
	case 0x14: // val_offset
		*m.recipe(c.uleb128()) = Recipe{How: IsOffset, Offset: m.scaled(int64(c.uleb128()))}
	case 0x15: // val_offset_sf
		*m.recipe(c.uleb128()) = Recipe{How: IsOffset, Offset: m.scaled(c.sleb128())}
	case 0x16: // val_expression
		*m.recipe(c.uleb128()) = m.expression(IsExpression, c)
	case 0x2e: // GNU_args_size
		c.uleb128()
	case 0x2f: // GNU_negative_offset_extended
		*m.recipe(c.uleb128()) = Recipe{How: AtOffset, Offset: m.scaled(-int64(c.uleb128()))}
	default:
		m.failed = true
	}
}
