//go:build linux && (amd64 || arm64)

package v8

import "unicode/utf16"

// A script that passes one of these has no classes.
const maxNesting, maxMethods, maxClasses = 1024, 1 << 17, 1 << 14

// method is a parenthesis that lies directly in the body of a class. V8's position for a method is that of its parameters.
type method struct {
	position int32
	// class is an index into the script's.
	class int32
}

// bracket is something that is open.
type bracket struct {
	kind bracketKind
	// name is a class's.
	name string
	// class is its index plus one, once it has a method.
	class int32
}

type bracketKind uint8

const (
	brace bracketKind = iota
	parenthesis
	// A statement follows a condition's parenthesis, and so a regular expression can.
	condition
	square
	substitution
	// A class's heading lasts from the keyword to the body.
	classHeading
	classBody
)

// Tokens are their first characters, but for these.
const (
	endOfText  = -1
	wordToken  = -2
	valueToken = -3
)

// lexer knows just enough of JavaScript to match its brackets.
type lexer struct {
	// more returns the next piece of the text, and nothing at its end.
	more func() []uint16
	// rest is what is left of the piece, which ends at a position.
	rest []uint16
	end  int

	open []bracket
	// last is the token before this one, and beforeLast the one before that.
	last, beforeLast int
	// word is the latest, and keyword what it is to the lexer.
	word    []uint16
	keyword keyword
	// divides is set if a slash would be an operator.
	divides bool

	methods []method
	classes []string
}

type keyword uint8

const (
	noKeyword keyword = iota
	classKeyword
	extendsKeyword
	conditionKeyword
	// An expression follows such a word.
	operatorKeyword
)

// findMethods reads a text to its end. It finds none unless every bracket matches, since a slash is only guessed at.
func findMethods(more func() []uint16) (methods []method, classes []string) {
	x := lexer{more: more}
	sound := true
	for sound && x.peek() != endOfText {
		sound = x.token() && len(x.open) <= maxNesting && len(x.methods) <= maxMethods && len(x.classes) <= maxClasses
	}
	for x.peek() != endOfText {
		x.rest = nil
	}
	if !sound || len(x.open) > 0 {
		return nil, nil
	}
	return x.methods, x.classes
}

func (x *lexer) peek() int {
	if len(x.rest) > 0 {
		return int(x.rest[0])
	}
	return x.refill()
}

func (x *lexer) refill() int {
	x.rest = x.more()
	x.end += len(x.rest)
	if len(x.rest) == 0 {
		return endOfText
	}
	return int(x.rest[0])
}

func (x *lexer) next() int {
	c := x.peek()
	if c != endOfText {
		x.rest = x.rest[1:]
	}
	return c
}

func (x *lexer) top() *bracket {
	if len(x.open) == 0 {
		return &bracket{}
	}
	return &x.open[len(x.open)-1]
}

func isSpace(c int) bool { return c <= ' ' || c == 0xa0 || c == 0xfeff || c|1 == 0x2029 }

func isInWord(c int) bool {
	return uint(c|0x20-'a') < 26 || uint(c-'0') < 10 || c == '_' || c == '$' || c == '#' || c > 0x7f && !isSpace(c)
}

// token takes the next, and reports whether the text still makes sense.
func (x *lexer) token() bool {
	for len(x.rest) > 1 && x.rest[0] <= ' ' {
		x.rest = x.rest[1:]
	}
	c := x.next()
	if isSpace(c) || c == '/' && x.skipComment() {
		return true
	}
	afterClass := x.last == wordToken && x.keyword == classKeyword
	// Then the word was the name of a property.
	if afterClass && c != '{' && !isInWord(c) {
		x.open = x.open[:len(x.open)-1]
	}
	token, sound := c, true
	switch {
	case isInWord(c):
		token = wordToken
		x.takeWord(c, afterClass)
	case c == '"' || c == '\'':
		token, x.divides = valueToken, true
		x.skipUntil(c)
	case c == '/' && !x.divides:
		token, x.divides = valueToken, true
		x.skipRegexp()
	default:
		sound = x.punctuate(c)
	}
	x.last, x.beforeLast = token, x.last
	return sound
}

func (x *lexer) punctuate(c int) bool {
	divided := x.divides
	x.divides = false
	switch c {
	case '`':
		x.skipTemplate()
	case '(':
		x.openParenthesis()
	case '[':
		x.open = append(x.open, bracket{kind: square})
	case '{':
		if top := x.top(); top.kind == classHeading {
			top.kind = classBody
		} else {
			x.open = append(x.open, bracket{kind: brace})
		}
	case ')', ']', '}':
		return x.close(c)
	case '+', '-':
		// An increment leaves a value as it was.
		if x.peek() == c {
			x.next()
			x.divides = divided
		}
	}
	return true
}

func (x *lexer) openParenthesis() {
	if top := x.top(); top.kind == classBody && top.name != "" {
		if top.class == 0 {
			x.classes = append(x.classes, top.name)
			top.class = int32(len(x.classes))
		}
		x.methods = append(x.methods, method{int32(x.end - len(x.rest) - 1), top.class - 1})
	}
	kind := parenthesis
	if x.last == wordToken && x.keyword == conditionKeyword {
		kind = condition
	}
	x.open = append(x.open, bracket{kind: kind})
}

func (x *lexer) close(c int) bool {
	if len(x.open) == 0 {
		return false
	}
	kind := x.top().kind
	x.open = x.open[:len(x.open)-1]
	x.divides = kind == parenthesis || kind == square
	switch kind {
	case parenthesis, condition:
		return c == ')'
	case square:
		return c == ']'
	case substitution:
		x.skipTemplate()
	}
	return c == '}' && kind != classHeading
}

func (x *lexer) takeWord(first int, afterClass bool) {
	// A class with no name of its own takes that of the variable that it is given to.
	kept := 0
	if x.last == '=' && x.beforeLast == wordToken {
		kept = len(x.word)
	}
	x.word = append(x.word[:kept], uint16(first))
	for isInWord(x.peek()) {
		if len(x.word) < kept+maxName {
			x.word = append(x.word, x.rest[0])
		}
		x.rest = x.rest[1:]
	}
	assigned, word := x.word[:kept], x.word[kept:]
	x.keyword = noKeyword
	if x.last != '.' {
		x.keyword = keywordOf(word)
	}
	x.divides = x.keyword != operatorKeyword
	switch {
	case afterClass && x.keyword != extendsKeyword:
		x.top().name, x.keyword = string(utf16.Decode(word)), noKeyword
	case x.keyword == classKeyword:
		x.open = append(x.open, bracket{kind: classHeading, name: string(utf16.Decode(assigned))})
	}
	x.word = x.word[:copy(x.word, word)]
}

func keywordOf(word []uint16) keyword {
	var letters [10]byte
	if len(word) > len(letters) {
		return noKeyword
	}
	for i, c := range word {
		letters[i] = byte(min(c, 0xff))
	}
	switch string(letters[:len(word)]) {
	case "class":
		return classKeyword
	case "extends":
		return extendsKeyword
	case "if", "while", "for", "with":
		return conditionKeyword
	case "return", "typeof", "case", "do", "else", "in", "instanceof", "void", "delete", "throw", "new", "yield", "await":
		return operatorKeyword
	}
	return noKeyword
}

// skipComment reports whether the slash that has been taken begins one.
func (x *lexer) skipComment() bool {
	switch x.peek() {
	case '/':
		for c := x.peek(); c != '\n' && c != '\r' && c != endOfText; c = x.peek() {
			x.rest = x.rest[1:]
		}
	case '*':
		x.next()
		for c := x.next(); c != endOfText && (c != '*' || x.peek() != '/'); {
			c = x.next()
		}
		x.next()
	default:
		return false
	}
	return true
}

func (x *lexer) skipUntil(end int) {
	for c := x.next(); c != end && c != endOfText; c = x.next() {
		if c == '\\' {
			x.next()
		}
	}
}

func (x *lexer) skipRegexp() {
	for c := x.next(); c != '/' && c != '\n' && c != endOfText; c = x.next() {
		switch c {
		case '\\':
			x.next()
		case '[':
			x.skipUntil(']')
		}
	}
}

// skipTemplate goes on to the end of one, or into its next substitution.
func (x *lexer) skipTemplate() {
	for c := x.next(); c != '`' && c != endOfText; c = x.next() {
		if c == '\\' {
			x.next()
		} else if c == '$' && x.peek() == '{' {
			x.next()
			x.open = append(x.open, bracket{kind: substitution})
			return
		}
	}
	x.divides = true
}
