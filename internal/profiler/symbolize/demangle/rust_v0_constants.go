package demangle

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// constantArgument prints a constant as a generic argument, where all but a literal needs braces.
func (p *rustPrinter) constantArgument() {
	switch {
	case p.at("B"):
		defer p.leave()
		p.enter()
		p.reference(p.constantArgument)
	case p.in(0, "eRQATV") && !p.at("Re"):
		p.write("{")
		p.constant()
		p.write("}")
	default:
		p.constant()
	}
}

// constant prints a constant. The tag of a literal is that of its type.
func (p *rustPrinter) constant() {
	defer p.leave()
	switch p.enter() {
	case "p":
		p.write("_")
	case "a", "s", "l", "x", "n", "i":
		if p.accept("n") {
			p.write("-")
		}
		p.integer()
	case "h", "t", "m", "y", "o", "j":
		p.integer()
	case "b":
		if p.accept("0_") {
			p.write("false")
		} else {
			p.expect("1_")
			p.write("true")
		}
	case "c":
		n, err := strconv.ParseUint(p.hex(), 16, 31)
		if err != nil || !utf8.ValidRune(rune(n)) {
			p.fail()
		}
		p.quote('\'', string(rune(n)))
	case "e":
		p.write("*")
		p.str()
	case "R":
		if p.accept("e") {
			p.str()
		} else {
			p.write("&")
			p.constant()
		}
	case "Q":
		p.write("&mut ")
		p.constant()
	case "A":
		p.write("[")
		p.list(", ", p.constant)
		p.write("]")
	case "T":
		p.tuple(p.constant)
	case "V":
		p.path(true)
		p.fields()
	case "B":
		p.reference(p.constant)
	default:
		p.fail()
	}
}

// hex reads the digits of a literal. They count as steps, since a literal can be long and not be shown.
func (p *rustPrinter) hex() string {
	text := p.takeAll(hexDigits)
	p.steps += len(text)
	p.expect("_")
	return text
}

func (p *rustPrinter) integer() {
	text := p.hex()
	if n, err := strconv.ParseUint("0"+text, 16, 64); err == nil {
		p.write(strconv.FormatUint(n, 10))
	} else {
		p.write("0x" + text)
	}
}

func (p *rustPrinter) str() {
	text, err := hex.DecodeString(p.hex())
	if err != nil || !utf8.Valid(text) {
		p.fail()
	}
	p.quote('"', string(text))
}

// quote prints a character or a string as Rust's Debug does.
func (p *rustPrinter) quote(mark rune, text string) {
	p.write(string(mark))
	for _, r := range text {
		switch i := strings.IndexRune("\x00\t\n\r", r); {
		case i >= 0:
			p.write(`\` + "0tnr"[i:i+1])
		case r == mark, r == '\\':
			p.write(`\` + string(r))
		case !unicode.IsPrint(r), unicode.In(r, unicode.Mn, unicode.Me, unicode.Other_Grapheme_Extend):
			p.write(fmt.Sprintf(`\u{%x}`, r))
		default:
			p.write(string(r))
		}
	}
	p.write(string(mark))
}

// fields prints those of a struct, or of an enum's variant.
func (p *rustPrinter) fields() {
	switch p.take(1) {
	case "U":
	case "T":
		p.write("(")
		p.list(", ", p.constant)
		p.write(")")
	case "S":
		p.write(" { ")
		p.list(", ", func() {
			p.taggedNumber("s")
			p.write(p.ident())
			p.write(": ")
			p.constant()
		})
		p.write(" }")
	default:
		p.fail()
	}
}
