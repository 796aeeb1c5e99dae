package demangle

import (
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

const (
	// maxRustSteps limits the paths, types and constants that are read, each time they are referred to.
	// References can go round and round without printing anything.
	maxRustSteps = 4 * maxMangled
)

// rustPrinter prints a name in Rust's v0 mangling while it reads it.
type rustPrinter struct {
	scanner
	// name is what references count their offsets in.
	name string
	out  []byte
	// muted is set in a part that is not shown.
	muted bool
	// lifetimes counts those that the enclosing for<...> declare.
	lifetimes    uint64
	steps, depth int
}

// rustV0 returns as much of a name as it can read, and whether that is all of it. It stops once it has more than maxReadable.
func rustV0(name string) (text string, whole bool) {
	name = name[len("_R"):]
	p := rustPrinter{scanner: scanner{rest: name}, name: name, out: make([]byte, 0, 256)}
	p.path(true)
	if p.in(0, upper) {
		p.skipPath() // the crate that instantiated it
	}
	return string(p.out), p.atEnd()
}

func (p *rustPrinter) write(text string) {
	if p.muted || p.failed {
		return
	}
	p.out = append(p.out, text...)
	if len(p.out) > maxReadable {
		p.fail()
	}
}

// enter starts a part that can hold others, and returns its tag. The caller defers leave.
func (p *rustPrinter) enter() string {
	p.steps++
	p.depth++
	if p.steps > maxRustSteps || p.depth > maxDepth {
		p.fail()
	}
	return p.take(1)
}

func (p *rustPrinter) leave() { p.depth-- }

// list prints items up to an E, and returns how many there were.
func (p *rustPrinter) list(separator string, item func()) (count int) {
	for ; p.more("E"); count++ {
		if count > 0 {
			p.write(separator)
		}
		item()
	}
	return count
}

func (p *rustPrinter) tuple(item func()) {
	p.write("(")
	if p.list(", ", item) == 1 {
		p.write(",")
	}
	p.write(")")
}

// number reads a number in base 62 that ends in an underscore. Zero is written as no digits.
func (p *rustPrinter) number() uint64 {
	const base62, longest = digits + lower + upper, 11 // for 64 bits
	if p.accept("_") {
		return 0
	}
	var n uint64
	for i := 0; i < longest && p.in(0, base62); i++ {
		n = 62*n + uint64(strings.Index(base62, p.take(1)))
	}
	p.expect("_")
	return n + 1
}

// taggedNumber reads a number after a tag. Zero is written as no tag.
func (p *rustPrinter) taggedNumber(tag string) uint64 {
	if !p.accept(tag) {
		return 0
	}
	return p.number() + 1
}

// reference prints the earlier part that a B refers to.
func (p *rustPrinter) reference(part func()) {
	own := len(p.name) - len(p.rest) - len("B")
	offset := p.number()
	if p.failed || offset >= uint64(own) {
		p.fail()
		return
	}
	if p.muted {
		return
	}
	rest := p.rest
	p.rest = p.name[offset:]
	part()
	if !p.failed {
		p.rest = rest
	}
}

// ident reads an identifier, which may be empty. One that is not ASCII is in Punycode.
func (p *rustPrinter) ident() string {
	start := p.rest
	punycode := p.accept("u")
	length := p.length()
	p.accept("_")
	text := p.take(length)
	if !punycode || p.muted || p.failed {
		return text
	}
	text, err := demangle.ToString("_RC" + start[:len(start)-len(p.rest)]) // as the name of a crate
	if err != nil || text == "" {
		p.fail()
	}
	return text
}

// path prints a path. That of a value has :: before its generic arguments, and that of a type does not.
func (p *rustPrinter) path(value bool) {
	defer p.leave()
	switch tag := p.enter(); tag {
	case "C":
		p.taggedNumber("s")
		p.write(p.ident())
	case "N":
		p.nested(value)
	case "M", "X", "Y":
		if tag != "Y" { // where the impl is
			p.taggedNumber("s")
			p.skipPath()
		}
		p.write("<")
		p.typ()
		if tag != "M" {
			p.write(" as ")
			p.path(false)
		}
		p.write(">")
	case "I":
		p.path(value)
		if value {
			p.write("::")
		}
		p.write("<")
		p.list(", ", p.argument)
		p.write(">")
	case "B":
		p.reference(func() { p.path(value) })
	default:
		p.fail()
	}
}

func (p *rustPrinter) skipPath() {
	outer := p.muted
	p.muted = true
	p.path(false)
	p.muted = outer
}

// nested prints a path and a name in it. An upper-case namespace is for what the compiler names, such as a closure.
func (p *rustPrinter) nested(value bool) {
	if !p.in(0, lower+upper) {
		p.fail()
	}
	generated := p.in(0, upper)
	kind := p.take(1)
	p.path(value)
	number := p.taggedNumber("s")
	name := p.ident()
	if !generated {
		if name != "" {
			p.write("::")
			p.write(name)
		}
		return
	}
	switch kind {
	case "C":
		kind = "closure"
	case "S":
		kind = "shim"
	}
	p.write("::{" + kind)
	if name != "" {
		p.write(":")
		p.write(name)
	}
	p.write("#" + strconv.FormatUint(number, 10) + "}")
}

// argument prints a generic argument.
func (p *rustPrinter) argument() {
	switch {
	case p.accept("L"):
		p.lifetime(p.number())
	case p.accept("K"):
		p.constantArgument()
	default:
		p.typ()
	}
}
