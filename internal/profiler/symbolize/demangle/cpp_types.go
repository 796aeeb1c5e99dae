package demangle

import "github.com/ianlancetaylor/demangle"

// Every type is read, since the type of a conversion operator can refer to any earlier one.

var (
	// With template arguments left out, these stand for the types that depend on them.
	templateParameter = word("T")
	decltype          = word("decltype(...)")
)

// templateArguments skips a list of template arguments, if one follows.
func (p *cppParser) templateArguments() {
	if p.accept("I") {
		p.argumentList()
	}
}

func (p *cppParser) argumentList() {
	for p.more("E") {
		p.templateArgument()
	}
}

// templateArgument also reads a constraint, and the declaration of a template parameter.
func (p *cppParser) templateArgument() {
	switch {
	case p.accept("X"):
		p.expression()
		p.expect("E")
	case p.accept("Q"), p.at("L"):
		p.expression()
	case p.accept("J"), p.accept("I"), p.accept("Tt"):
		p.argumentList()
	case p.accept("Tk"):
		p.name()
	case p.accept("Ty"), p.accept("Tp"), p.accept("Tn"):
	default:
		p.typ()
	}
}

// templateParameter skips a parameter's level and number.
func (p *cppParser) templateParameter() {
	if p.accept("L") {
		p.index()
	}
	p.index()
}

// typ reads a type. Each is a substitution, unless it is built in or is one already.
func (p *cppParser) typ() node {
	switch {
	case p.in(0, "vwbcahstijlmxynofdegz"):
		return p.builtin(p.take(1))
	case p.at("D") && p.in(1, "acdefhinsu"):
		return p.builtin(p.take(2))
	case p.at("DF"):
		return p.builtin(p.take(2) + p.takeAll(digits) + p.take(1))
	case p.accept("DB"):
		return word("_BitInt(" + p.dimension() + ")")
	case p.accept("DU"):
		return word("unsigned _BitInt(" + p.dimension() + ")")
	case p.at("S") && !p.at("St"):
		earlier := p.substitution()
		if !p.at("I") {
			return earlier
		}
		p.templateArguments()
		return p.remember(earlier)
	}
	return p.remember(p.compound())
}

func (p *cppParser) builtin(code string) node {
	if conversion, ok := p.fromLibrary("cv" + code).(*demangle.Cast); ok {
		return conversion.To
	}
	return unknown
}

func (p *cppParser) compound() node {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxDepth:
		p.fail()
		return unknown
	case p.in(0, "rVK"), p.atFunctionType():
		return p.qualified()
	case p.accept("P"):
		return &demangle.PointerType{Base: p.typ()}
	case p.accept("R"):
		return &demangle.ReferenceType{Base: p.typ()}
	case p.accept("O"):
		return &demangle.RvalueReferenceType{Base: p.typ()}
	case p.accept("C"):
		return &demangle.ComplexType{Base: p.typ()}
	case p.accept("G"):
		return &demangle.ImaginaryType{Base: p.typ()}
	case p.accept("A"):
		return &demangle.ArrayType{Dimension: word(p.dimension()), Element: p.typ()}
	case p.accept("Dv"):
		return &demangle.VectorType{Dimension: word(p.dimension()), Base: p.typ()}
	case p.accept("M"):
		return &demangle.PtrMem{Class: p.typ(), Member: p.typ()}
	case p.accept("u"): // a vendor's type
		name := p.sourceName()
		p.templateArguments()
		return name
	case p.at("U") && p.in(1, digits): // a vendor's qualifier
		p.take(1)
		p.identifier()
		p.templateArguments()
		return p.typ()
	case p.accept("Ts"), p.accept("Tu"), p.accept("Te"), p.accept("Dk"), p.accept("DK"):
		return p.name()
	case p.accept("T"):
		p.templateParameter()
		// Arguments after the type of a conversion are the operator's own.
		if p.at("I") && !p.converting {
			p.remember(templateParameter)
			p.templateArguments()
		}
		return templateParameter
	case p.accept("Dt"), p.accept("DT"):
		p.expression()
		p.expect("E")
		return decltype
	case p.accept("Dp"): // a pack
		return p.typ()
	}
	return p.name()
}

// dimension reads the size of an array or the like.
func (p *cppParser) dimension() string {
	size := p.takeAll(digits)
	if size == "" && !p.at("_") {
		p.expression()
		size = "..."
	}
	p.expect("_")
	return size
}

func (p *cppParser) atFunctionType() bool { return p.at("F") || p.at("D") && p.in(1, "oOx") }

// qualified reads a type with qualifiers such as const, or a function type, whose qualifiers are part of it.
func (p *cppParser) qualified() node {
	var qualifiers []node
	add := func(name string) { qualifiers = append([]node{&demangle.Qualifier{Name: name}}, qualifiers...) }
	if p.accept("r") {
		add("restrict")
	}
	if p.accept("V") {
		add("volatile")
	}
	if p.accept("K") {
		add("const")
	}
	if !p.atFunctionType() {
		return &demangle.TypeWithQualifiers{Base: p.typ(), Qualifiers: &demangle.Qualifiers{Qualifiers: qualifiers}}
	}
	if p.accept("Do") {
		add("noexcept")
	} else if p.accept("DO") {
		p.expression()
		p.expect("E")
		add("noexcept(...)")
	}
	p.accept("Dx") // transaction_safe
	method := p.functionType()
	if qualifiers != nil {
		method.Qualifiers = &demangle.Qualifiers{Qualifiers: qualifiers}
	} else if method.RefQualifier == "" {
		return method.Method
	}
	return method
}

func (p *cppParser) functionType() *demangle.MethodWithQualifiers {
	p.expect("F")
	p.accept("Y") // extern "C"
	function := &demangle.FunctionType{Return: p.typ()}
	method := &demangle.MethodWithQualifiers{Method: function}
	p.accept("v") // no parameters
	for p.more("E") {
		switch {
		case p.at("RE"):
			p.take(1)
			method.RefQualifier = "&"
		case p.at("OE"):
			p.take(1)
			method.RefQualifier = "&&"
		default:
			function.Args = append(function.Args, p.typ())
		}
	}
	return method
}
