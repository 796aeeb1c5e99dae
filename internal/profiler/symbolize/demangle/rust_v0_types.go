package demangle

import (
	"strconv"
	"strings"
)

var rustBasicTypes = map[string]string{
	"a": "i8", "s": "i16", "l": "i32", "x": "i64", "n": "i128", "i": "isize",
	"h": "u8", "t": "u16", "m": "u32", "y": "u64", "o": "u128", "j": "usize",
	"f": "f32", "d": "f64", "b": "bool", "c": "char", "e": "str", "u": "()", "z": "!", "p": "_", "v": "...",
}

func (p *rustPrinter) typ() {
	if p.in(0, "CNMXYI") {
		p.path(false)
		return
	}
	defer p.leave()
	switch tag := p.enter(); tag {
	case "R", "Q":
		p.write("&")
		if p.accept("L") {
			p.namedLifetime("", " ")
		}
		if tag == "Q" {
			p.write("mut ")
		}
		p.typ()
	case "P":
		p.write("*const ")
		p.typ()
	case "O":
		p.write("*mut ")
		p.typ()
	case "A", "S":
		p.write("[")
		p.typ()
		if tag == "A" {
			p.write("; ")
			p.constant()
		}
		p.write("]")
	case "T":
		p.tuple(p.typ)
	case "F":
		p.binder(p.signature)
	case "D":
		p.write("dyn ")
		p.binder(func() { p.list(" + ", p.trait) })
		p.expect("L")
		p.namedLifetime(" + ", "")
	case "W":
		p.typ()
		p.write(" is ")
		p.pattern()
	case "B":
		p.reference(p.typ)
	default:
		name, known := rustBasicTypes[tag]
		if !known {
			p.fail()
		}
		p.write(name)
	}
}

// binder prints a part, after any for<...> that declares lifetimes for it.
func (p *rustPrinter) binder(part func()) {
	outer := p.lifetimes
	count := p.taggedNumber("G")
	if count > 0 && !p.muted {
		p.write("for<")
		for i := uint64(0); i < count && !p.failed; i++ {
			if i > 0 {
				p.write(", ")
			}
			p.lifetimes++
			p.lifetime(1)
		}
		p.write("> ")
	}
	part()
	p.lifetimes = outer
}

// lifetime prints the one that was declared so many before this place. Zero is a lifetime that was erased.
func (p *rustPrinter) lifetime(back uint64) {
	switch i := p.lifetimes - back; {
	case back == 0, p.muted:
		p.write("'_")
	case back > p.lifetimes:
		p.fail()
	case i < uint64(len(lower)):
		p.write("'" + lower[i:i+1])
	default:
		p.write("'_" + strconv.FormatUint(i, 10))
	}
}

// namedLifetime reads a lifetime, and prints it unless it was erased.
func (p *rustPrinter) namedLifetime(before, after string) {
	if back := p.number(); back != 0 {
		p.write(before)
		p.lifetime(back)
		p.write(after)
	}
}

func (p *rustPrinter) signature() {
	if p.accept("U") {
		p.write("unsafe ")
	}
	if p.accept("KC") {
		p.write(`extern "C" `)
	} else if p.accept("K") {
		p.write(`extern "` + strings.ReplaceAll(p.ident(), "_", "-") + `" `)
	}
	p.write("fn(")
	p.list(", ", p.typ)
	p.write(")")
	if !p.accept("u") {
		p.write(" -> ")
		p.typ()
	}
}

// trait prints a bound of a dyn type. Its associated types go in the same brackets as its generic arguments.
func (p *rustPrinter) trait() {
	start := len(p.out)
	p.path(false)
	for p.accept("p") {
		if last := len(p.out) - 1; !p.failed && last >= start && p.out[last] == '>' {
			p.out = p.out[:last]
			p.write(", ")
		} else {
			p.write("<")
		}
		p.write(p.ident())
		p.write(" = ")
		p.argument()
		p.write(">")
	}
}

// pattern prints the values that a pattern type allows.
func (p *rustPrinter) pattern() {
	defer p.leave()
	switch p.enter() {
	case "R":
		p.constant()
		p.write("..=")
		p.constant()
	case "O":
		p.list(" | ", p.pattern)
	case "N", "u": // rustc 1.95 writes u
		p.write("!null")
	default:
		p.fail()
	}
}
