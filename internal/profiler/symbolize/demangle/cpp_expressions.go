package demangle

// Expressions are read only to find where they end.

// operands lists what follows each operator that is not binary: an expression (e), a
// type (t), a name (n), an operator (o), or expressions (E) or template arguments (A) up to an E.
var operands = map[string]string{
	"ps": "e", "ng": "e", "ad": "e", "de": "e", "co": "e", "nt": "e", "sz": "e", "az": "e", "te": "e", "nx": "e",
	"sp": "e", "sZ": "e", "tw": "e", "dl": "e", "da": "e", "aw": "e", "gs": "e", "pp": "e", "mm": "e",
	"st": "t", "at": "t", "ti": "t", "tr": "", "qu": "eee", "dX": "eee",
	"dc": "te", "sc": "te", "cc": "te", "rc": "te", "di": "ne",
	"cl": "E", "cp": "E", "il": "E", "tl": "tE", "sP": "A",
	"fl": "oe", "fr": "oe", "fL": "oee", "fR": "oee",
}

func (p *cppParser) expression() {
	switch {
	case p.accept("L_Z"), p.accept("LZ"):
		p.enclosing()
	case p.accept("L"):
		p.typ()
		p.takeAll(digits + lower + "_")
		p.expect("E")
	case p.accept("T"):
		p.templateParameter()
		p.templateArguments()
	case p.accept("fpT"):
	case p.at("fp") || p.at("fL") && p.in(2, digits): // a parameter
		p.take(2)
		p.takeAll(digits + "prVK")
		p.expect("_")
	case p.accept("sr"):
		p.scoped()
	case p.in(0, digits), p.at("on"), p.at("dn"):
		p.unresolved()
	case p.accept("cv"):
		p.typ()
		if p.accept("_") {
			p.expressions("E")
		} else {
			p.expression()
		}
	case p.accept("nw"), p.accept("na"):
		p.expressions("_")
		p.typ()
		_ = p.accept("pi") || p.accept("il")
		p.expressions("E")
	case p.accept("rq"):
		p.requirements()
	case p.accept("rQ"):
		for p.more("_") {
			p.typ()
		}
		p.requirements()
	case p.accept("so"), p.accept("mc"): // a part of an object, or a converted pointer to a member
		p.typ()
		p.expression()
		p.takeAll(digits + "n_p")
		p.expect("E")
	case p.accept("u"):
		p.identifier()
		p.argumentList()
	case p.in(0, lower) && p.in(1, lower+upper):
		p.operation()
	default:
		p.fail()
	}
}

func (p *cppParser) expressions(end string) {
	for p.more(end) {
		p.expression()
	}
}

// requirements reads the body of a requires expression.
func (p *cppParser) requirements() {
	for p.more("E") {
		switch p.take(1) {
		case "X":
			p.expression()
			p.accept("N") // noexcept
			if p.accept("R") {
				p.name()
			}
		case "T":
			p.typ()
		case "Q":
			p.expression()
		default:
			p.fail()
		}
	}
}

func (p *cppParser) operation() {
	kinds, known := operands[p.rest[:2]]
	if !known {
		kinds = "ee"
	}
	p.take(2)
	p.accept("_") // an increment that comes first
	for _, kind := range kinds {
		switch kind {
		case 'e':
			p.expression()
		case 't':
			p.typ()
		case 'n':
			p.identifier()
		case 'o':
			p.take(2)
		case 'E':
			p.expressions("E")
		case 'A':
			p.argumentList()
		}
	}
}

// scoped reads a name in a scope that depends on a template parameter.
func (p *cppParser) scoped() {
	if p.in(0, digits+"N") {
		p.ambiguous = true
	}
	if !p.in(0, digits) {
		p.typ()
		p.unresolved()
		return
	}
	// clang ends the scopes with an E. gcc has just one, and no E.
	levels := 0
	for ; p.in(0, digits); levels++ {
		p.unresolved()
	}
	if levels == 1 && !p.at("E") {
		p.unresolved()
	} else if p.at("E") && (levels == 1 || p.in(1, digits)) {
		p.take(1)
		p.unresolved()
	}
}

func (p *cppParser) unresolved() {
	if p.accept("dn") {
		p.typ()
		return
	}
	p.accept("on")
	p.unqualified(nil)
	p.templateArguments()
}
