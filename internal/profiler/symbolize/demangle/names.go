package demangle

import "strings"

// parser goes once through a name in the Itanium C++ ABI's mangling, and never back.
type parser struct {
	rest string
	out  []byte
	// muted counts the enclosing parts that are being left out.
	muted  int
	failed bool
}

// outline returns the mangled name of the same function without its types.
func outline(name string) (string, bool) {
	p := parser{rest: name, out: make([]byte, 0, len(name))}
	p.take(2)
	p.function()
	return string(p.out), !p.failed
}

func (p *parser) fail() { p.rest, p.failed = "", true }

func (p *parser) take(n int) {
	if n > len(p.rest) {
		p.fail()
		return
	}
	p.write(p.rest[:n])
	p.rest = p.rest[n:]
}

func (p *parser) write(text string) {
	if p.muted == 0 {
		p.out = append(p.out, text...)
	}
}

func (p *parser) mute(part func()) {
	p.muted++
	part()
	p.muted--
}

func (p *parser) at(prefix string) bool { return strings.HasPrefix(p.rest, prefix) }

// in reports whether the byte at an offset is one of a set.
func (p *parser) in(offset int, set string) bool {
	return offset < len(p.rest) && strings.IndexByte(set, p.rest[offset]) >= 0
}

func (p *parser) accept(prefix string) bool {
	if !p.at(prefix) {
		return false
	}
	p.take(len(prefix))
	return true
}

func (p *parser) expect(prefix string) {
	if !p.accept(prefix) {
		p.fail()
	}
}

func (p *parser) takeAll(set string) {
	for p.in(0, set) {
		p.take(1)
	}
}

// until reads items up to and with an end mark. Each item takes a byte or fails.
func (p *parser) until(end string, item func()) {
	for !p.failed && !p.accept(end) {
		item()
	}
}

const (
	digits = "0123456789"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lower  = "abcdefghijklmnopqrstuvwxyz"
)

// index reads a number that may be empty, and the underscore that ends it.
func (p *parser) index() {
	p.takeAll(digits)
	p.expect("_")
}

// function reads the name of a function, or of a thunk or the like for one.
func (p *parser) function() {
	offset := func() {
		if p.accept("v") {
			p.accept("n")
			p.index()
		} else {
			p.expect("h")
		}
		p.accept("n")
		p.index()
	}
	switch {
	case p.accept("Tc"):
		offset()
		offset()
	case p.at("Th") || p.at("Tv"):
		p.take(1)
		offset()
	case p.accept("TW"), p.accept("TH"), p.accept("GTt"), p.accept("GTn"):
	}
	p.name()
}

// enclosing reads a function with its parameters, up to and with the E after them.
func (p *parser) enclosing() {
	p.function()
	p.mute(func() {
		p.until("E", func() {
			if p.accept("Q") {
				p.expression()
			} else {
				p.typ()
			}
		})
	})
	p.write("E")
}

func (p *parser) name() {
	switch {
	case p.accept("N"):
		p.mute(func() { p.takeAll("HrVKRO") })
		p.until("E", p.prefix)
	case p.accept("Z"):
		p.enclosing()
		if p.accept("d") { // in a default argument
			p.index()
		}
		if !p.accept("s") { // a string literal
			p.name()
		}
		p.discriminator()
	default:
		if p.accept("St") || !p.at("S") {
			p.unqualified()
		} else {
			p.substitution()
		}
		p.templateArguments()
	}
}

func (p *parser) prefix() {
	switch {
	case p.accept("St"), p.accept("M"):
	case p.at("S"):
		p.substitution()
	case p.at("I"):
		p.templateArguments()
	case p.at("T") || p.at("Dt") || p.at("DT"):
		p.mute(p.typ)
		p.write(unknown)
	default:
		p.unqualified()
	}
}

// unknown stands for a part that only what was left out could explain.
const unknown = "1?"

func (p *parser) substitution() {
	if p.in(1, "absiod") {
		p.take(2)
		p.tags()
		return
	}
	p.mute(func() {
		p.takeAll(digits + upper)
		p.expect("_")
	})
	p.write(unknown)
}

func (p *parser) unqualified() {
	p.mute(func() {
		for p.accept("W") { // a module
			p.accept("P")
			p.identifier()
		}
		p.accept("F") // a friend
	})
	switch {
	case p.accept("L"):
		p.identifier()
		p.discriminator()
	case p.in(0, digits):
		p.identifier()
	case p.at("CI"): // an inherited constructor
		p.mute(func() { p.take(3); p.typ() })
		p.write("C1")
	case p.in(0, "CD") && p.in(1, digits):
		p.take(2)
	case p.accept("Ut"):
		p.index()
	case p.accept("Ul"):
		p.mute(func() { p.until("E", p.templateArgument) })
		p.write("vE")
		p.index()
	case p.accept("cv"):
		p.conversion()
	case p.accept("li"):
		p.identifier()
	case p.in(0, lower) && p.in(1, lower+upper):
		p.take(2)
	default:
		p.fail()
	}
	p.tags()
}

// conversion reads the type that an operator converts to, and keeps it if it is plain.
func (p *parser) conversion() {
	p.takeAll("PROKV")
	switch {
	case p.in(0, builtin):
		p.take(1)
	case p.in(0, digits+"NS"):
		p.name()
	default:
		p.mute(p.typ)
		p.write(unknown)
	}
}

func (p *parser) tags() {
	p.mute(func() {
		for p.accept("B") {
			p.identifier()
		}
	})
}

func (p *parser) identifier() {
	width, length := 0, 0
	for ; p.in(width, digits) && length <= len(p.rest); width++ {
		length = 10*length + int(p.rest[width]-'0')
	}
	if length == 0 {
		p.fail()
		return
	}
	p.take(width + length)
}

func (p *parser) discriminator() {
	p.mute(func() {
		if p.at("__") && p.in(2, digits) {
			p.take(2)
			p.index()
		} else if p.at("_") && p.in(1, digits) {
			p.take(2)
		}
	})
}
