package demangle

// Types and expressions are read only to find where they end.

const builtin = "vwbcahstijlmxynofdegz"

func (p *parser) templateArguments() {
	p.mute(func() {
		if p.accept("I") {
			p.until("E", p.templateArgument)
		}
	})
}

// templateArgument also reads a constraint, and the declaration of a template parameter.
func (p *parser) templateArgument() {
	switch {
	case p.accept("X"):
		p.expression()
		p.expect("E")
	case p.accept("Q"), p.at("L"):
		p.expression()
	case p.accept("J"), p.accept("I"), p.accept("Tt"):
		p.until("E", p.templateArgument)
	case p.accept("Ty"), p.accept("Tp"), p.accept("Tn"), p.accept("Tk"):
	default:
		p.typ()
	}
}

func (p *parser) typ() {
	p.takeAll("rVKPROCG")
	switch {
	case p.in(0, builtin):
		p.take(1)
	case p.accept("u"):
		p.identifier()
		p.templateArguments()
	case p.at("U") && p.in(1, digits):
		p.take(1)
		p.identifier()
		p.templateArguments()
		p.typ()
	case p.accept("F"):
		p.accept("Y")
		for !p.failed && !p.accept("E") && !p.accept("RE") && !p.accept("OE") {
			p.typ()
		}
	case p.accept("A"), p.accept("Dv"):
		if !p.in(0, digits+"_") {
			p.expression()
		}
		p.index()
		p.typ()
	case p.accept("M"):
		p.typ()
		p.typ()
	case p.accept("Ts"), p.accept("Tu"), p.accept("Te"), p.accept("Dk"), p.accept("DK"):
		p.name()
	case p.accept("T"):
		if p.accept("L") {
			p.index()
		}
		p.index()
		p.templateArguments()
	case p.accept("Dt"), p.accept("DT"):
		p.expression()
		p.expect("E")
	case p.accept("DO"):
		p.expression()
		p.expect("E")
		p.typ()
	case p.accept("Dp"), p.accept("Do"), p.accept("Dx"):
		p.typ()
	case p.accept("DF"), p.accept("DB"), p.accept("DU"):
		p.takeAll(digits)
		p.take(1)
	case p.at("D"):
		p.take(2)
	default:
		p.name()
	}
}

// operands lists what follows each operator that is not binary: an expression (e), a
// type (t), a name (n), an operator (o), or expressions (E) or template arguments (A) up to an E.
var operands = map[string]string{
	"ps": "e", "ng": "e", "ad": "e", "de": "e", "co": "e", "nt": "e", "sz": "e", "az": "e", "te": "e", "nx": "e",
	"sp": "e", "sZ": "e", "tw": "e", "dl": "e", "da": "e", "aw": "e", "gs": "e", "pp": "e", "mm": "e",
	"st": "t", "at": "t", "ti": "t", "tr": "", "qu": "eee", "dX": "eee",
	"dc": "te", "sc": "te", "cc": "te", "rc": "te", "di": "ne",
	"cl": "E", "il": "E", "tl": "tE", "sP": "A",
	"fl": "oe", "fr": "oe", "fL": "oee", "fR": "oee",
}

func (p *parser) expression() {
	switch {
	case p.accept("L_Z"), p.accept("LZ"):
		p.enclosing()
	case p.accept("L"):
		p.typ()
		p.takeAll(digits + lower + "_")
		p.expect("E")
	case p.at("T"):
		p.typ()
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
		if p.typ(); p.accept("_") {
			p.until("E", p.expression)
		} else {
			p.expression()
		}
	case p.accept("nw"), p.accept("na"):
		p.until("_", p.expression)
		p.typ()
		_ = p.accept("pi") || p.accept("il")
		p.until("E", p.expression)
	case p.accept("u"):
		p.identifier()
		p.until("E", p.templateArgument)
	case p.in(0, lower) && p.in(1, lower+upper):
		p.operation()
	default:
		p.fail()
	}
}

func (p *parser) operation() {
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
			p.until("E", p.expression)
		case 'A':
			p.until("E", p.templateArgument)
		}
	}
}

// scoped reads a name in a scope that depends on a template parameter.
func (p *parser) scoped() {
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

func (p *parser) unresolved() {
	if p.accept("dn") {
		p.typ()
		return
	}
	p.accept("on")
	p.unqualified()
	p.templateArguments()
}
