package cfi

// Registers is one more than the highest DWARF register number that rules are
// kept for: the integer registers of amd64 and arm64.
const Registers = 32

// How is the way in which a Recipe finds a value.
type How uint8

// The ways, as DWARF names them.
const (
	SameValue How = iota
	Undefined
	// AtOffset reads memory at CFA+Offset, and IsOffset is that address itself.
	AtOffset
	IsOffset
	// InRegister is Register+Offset.
	InRegister
	// AtExpression reads memory at the expression's result, and IsExpression is that result.
	AtExpression
	IsExpression
)

// Recipe finds one value.
type Recipe struct {
	How        How
	Register   uint8
	Offset     int32
	Expression string
}

// Rule finds the caller's registers. CFA, the canonical frame address, is the caller's stack pointer.
type Rule struct {
	CFA       Recipe
	Registers [Registers]Recipe
	// ReturnAddress is the number of the register that holds it.
	ReturnAddress uint8
	// Signal means that the caller was interrupted, and did not call.
	Signal bool
}
