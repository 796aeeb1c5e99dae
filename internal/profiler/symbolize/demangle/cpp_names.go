package demangle

import (
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// node is a part of a C++ name, which the library can print.
type node = demangle.AST

func word(text string) node { return &demangle.Name{Name: text} }

var (
	std = word("std")
	// unknown stands for a reference to an earlier part that cannot be told.
	unknown = word("?")
)

// cppParser goes once through a name in the Itanium C++ ABI's mangling, and never back.
type cppParser struct {
	scanner
	// substitutions are the earlier parts that a name can refer to by number.
	substitutions []node
	// ambiguous is set after a part whose substitutions g++ and clang number differently.
	ambiguous bool
	// converting is set within the type of a conversion operator.
	converting bool
	// depth counts the types that are being read.
	depth int
}

// cpp returns as much of a function's name as it can read, and whether that is all of it.
func cpp(name string) (text string, whole bool) {
	p := cppParser{scanner: scanner{rest: name[len("_Z"):]}}
	// The name of a C function, such as _Zdelete_all, can start as that of a global C++ function does.
	const longestCName = 64
	mayBeC := len(name) <= longestCName && p.in(0, digits+lower)
	function := p.function()
	for mayBeC && !p.failed && !p.atEnd() {
		p.parameter()
	}
	if function == unknown {
		return "", false
	}
	return demangle.ASTToString(function, demangle.MaxLength(11)), !p.failed // past maxReadable, so that a cut shows
}

// fromLibrary looks up the code of an operator or a built-in type, which refers to nothing else.
func (p *cppParser) fromLibrary(code string) node {
	n, err := demangle.ToAST("_Z"+code, demangle.NoParams)
	if err != nil {
		p.fail()
		return unknown
	}
	return n
}

func (p *cppParser) remember(n node) node {
	if !p.ambiguous {
		p.substitutions = append(p.substitutions, n)
	}
	return n
}

// within qualifies a name with its scope, which may be nil.
func (p *cppParser) within(scope, name node) node {
	switch {
	case scope == nil:
		return name
	case p.failed && name == unknown:
		return scope
	}
	return &demangle.Qualified{Scope: scope, Name: name}
}

// index reads a number that ends in an underscore. It counts from 1, which is written as no digits.
func (p *cppParser) index() string {
	number := p.takeAll(digits)
	p.expect("_")
	n, err := strconv.Atoi(number)
	if err != nil {
		return "1"
	}
	return strconv.Itoa(n + 2)
}

// function reads the name of a function, or of a thunk or the like for one.
func (p *cppParser) function() node {
	var kind string
	switch {
	case p.accept("Tc"):
		kind = "covariant return thunk to "
		p.callOffset()
		p.callOffset()
	case p.at("Th"):
		kind = "non-virtual thunk to "
		p.take(1)
		p.callOffset()
	case p.at("Tv"):
		kind = "virtual thunk to "
		p.take(1)
		p.callOffset()
	case p.accept("TW"):
		kind = "TLS wrapper function for "
	case p.accept("TH"):
		kind = "TLS init function for "
	case p.accept("GTt"):
		kind = "transaction clone for "
	case p.accept("GTn"):
		kind = "non-transaction clone for "
	default:
		return p.name()
	}
	return &demangle.Special{Prefix: kind, Val: p.name()}
}

func (p *cppParser) callOffset() {
	if p.accept("v") {
		p.accept("n")
		p.index()
	} else {
		p.expect("h")
	}
	p.accept("n")
	p.index()
}

// enclosing reads a function with its parameters, up to and with the E after them.
func (p *cppParser) enclosing() node {
	function := p.function()
	for p.more("E") {
		p.parameter()
	}
	return function
}

// parameter also reads what else follows a function's name: a constraint, or clang's enable_if.
func (p *cppParser) parameter() {
	if p.accept("Q") {
		p.expression()
	} else {
		p.typ()
	}
}

func (p *cppParser) name() node {
	if p.accept("N") {
		return p.nested()
	}
	if p.accept("Z") {
		return p.local()
	}
	var name node
	switch {
	case p.accept("St"):
		name = p.within(std, p.unqualified(std))
	case p.at("S"):
		name = p.substitution()
		p.templateArguments()
		return name
	default:
		name = p.unqualified(nil)
	}
	if p.at("I") {
		p.remember(name)
		p.templateArguments()
	}
	return name
}

// nested reads a name in a namespace or a class. Each scope on the way is a substitution.
func (p *cppParser) nested() node {
	p.takeAll("HrVKRO") // a method's qualifiers
	var name node
	for p.more("E") {
		switch {
		case p.accept("St"):
			name = std
			continue
		case p.at("S"):
			name = p.substitution()
			continue
		case p.at("T"), p.at("Dt"), p.at("DT"):
			name = p.typ()
			continue
		case name != nil && p.accept("M"): // a lambda follows, in this variable's initializer
			continue
		case name != nil && p.at("I"):
			p.templateArguments()
		default:
			name = p.within(name, p.unqualified(name))
		}
		if !p.at("E") {
			p.remember(name)
		}
	}
	if name == nil {
		p.fail()
		return unknown
	}
	return name
}

// local reads the name of something that is declared in a function.
func (p *cppParser) local() node {
	scope := p.enclosing()
	if p.accept("s") {
		p.discriminator()
		return p.within(scope, word("string literal"))
	}
	if p.at("d") && p.in(1, digits+"_") {
		p.take(1)
		scope = p.within(scope, word("{default arg#"+p.index()+"}"))
	}
	name := p.within(scope, p.name())
	p.discriminator()
	return name
}

func (p *cppParser) substitution() node {
	if p.in(1, "absiod") {
		return p.abbreviation()
	}
	p.take(1)
	number := p.takeAll(digits + upper)
	p.expect("_")
	var i uint64
	if number != "" {
		i, _ = strconv.ParseUint(number, 36, 32) // the largest value if it is too large
		i++
	}
	if i >= uint64(len(p.substitutions)) {
		return unknown
	}
	return p.substitutions[i]
}

// abbreviations has the usual name of each class in std that has a code, and the name of its template.
var abbreviations = map[string]struct{ usual, template string }{
	"Sa": {"allocator", "allocator"}, "Sb": {"basic_string", "basic_string"}, "Ss": {"string", "basic_string"},
	"Si": {"istream", "basic_istream"}, "So": {"ostream", "basic_ostream"}, "Sd": {"iostream", "basic_iostream"},
}

func (p *cppParser) abbreviation() node {
	names := abbreviations[p.take(2)]
	if p.atConstructorOrDestructor() {
		names.usual = names.template
	}
	name := p.within(std, word(names.usual))
	if p.at("B") {
		p.tags()
		p.remember(name)
	}
	return name
}

func (p *cppParser) atConstructorOrDestructor() bool { return p.in(0, "CD") && p.in(1, digits) }

// unqualified reads one part of a name. A constructor is named after its scope.
func (p *cppParser) unqualified(scope node) node {
	for p.accept("W") { // a module
		p.accept("P")
		p.identifier()
		p.remember(unknown)
	}
	p.accept("F") // a friend
	name := unknown
	switch {
	case p.accept("L"):
		name = p.sourceName()
		p.discriminator()
	case p.in(0, digits):
		name = p.sourceName()
	case scope != nil && p.at("CI"): // an inherited constructor
		p.take(3)
		p.typ()
		name = lastPart(scope)
	case scope != nil && p.atConstructorOrDestructor():
		name = lastPart(scope)
		if p.take(2)[0] == 'D' {
			name = &demangle.Destructor{Name: name}
		}
	case p.accept("Ut"):
		name = word("{unnamed type#" + p.index() + "}")
	case p.accept("Ul"):
		for p.more("E") {
			p.templateArgument()
		}
		if number := p.index(); !p.failed {
			name = word("{lambda#" + number + "}")
		}
	case p.accept("cv"):
		outer := p.converting
		p.converting = true
		name = &demangle.Cast{To: p.typ()}
		p.converting = outer
	case p.accept("li"):
		name = word(`operator"" ` + p.identifier())
	case p.in(0, lower) && p.in(1, lower+upper):
		name = p.fromLibrary(p.take(2))
	default:
		p.fail()
	}
	p.tags()
	return name
}

func lastPart(name node) node {
	for {
		qualified, ok := name.(*demangle.Qualified)
		if !ok {
			return name
		}
		name = qualified.Name
	}
}

func (p *cppParser) sourceName() node {
	name := p.identifier()
	switch {
	case p.failed:
		return unknown
	case strings.HasPrefix(name, "_GLOBAL__N"):
		return word("(anonymous namespace)")
	}
	return word(name)
}

// tags skips ABI tags, such as [abi:cxx11].
func (p *cppParser) tags() {
	for p.accept("B") {
		p.identifier()
	}
}

// discriminator skips the number that tells apart local names that are alike.
func (p *cppParser) discriminator() {
	if p.at("__") && p.in(2, digits) {
		p.take(2)
		p.index()
	} else if p.at("_") && p.in(1, digits) {
		p.take(2)
	}
}
