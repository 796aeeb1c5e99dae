package demangle

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// rustLegacy reads a name in Rust's legacy mangling. That is a nested C++ name
// whose last part is a hash, and which has no parameters after it.
func rustLegacy(name string) (string, bool) {
	s := scanner{rest: name}
	s.expect("_ZN")
	parts := make([]string, 0, 8)
	for s.more("E") {
		parts = append(parts, s.identifier())
	}
	last := len(parts) - 1
	if !s.atEnd() || last < 1 || !isRustHash(parts[last]) {
		return "", false
	}
	for i, part := range parts {
		parts[i] = unescapeRust(part)
	}
	return strings.Join(parts[:last], "::"), true
}

func isRustHash(part string) bool {
	return len(part) == 17 && part[0] == 'h' && strings.Trim(part[1:], hexDigits) == ""
}

var rustEscapes = map[string]rune{"SP": '@', "BP": '*', "RF": '&', "LT": '<', "GT": '>', "LP": '(', "RP": ')', "C": ','}

// unescapeRust decodes a part of a path, up to any escape that is not valid.
func unescapeRust(part string) string {
	if strings.HasPrefix(part, "_$") { // a part cannot start with an escape
		part = part[1:]
	}
	var text strings.Builder
	for {
		plain, rest, _ := strings.Cut(part, "$")
		text.WriteString(strings.ReplaceAll(plain, "..", "::"))
		code, rest, closed := strings.Cut(rest, "$")
		r, valid := rustEscape(code)
		if !closed || !valid {
			return text.String() + part[len(plain):]
		}
		text.WriteRune(r)
		part = rest
	}
}

func rustEscape(code string) (rune, bool) {
	hex, isNumber := strings.CutPrefix(code, "u")
	if !isNumber {
		r, known := rustEscapes[code]
		return r, known
	}
	n, err := strconv.ParseUint(hex, 16, 31)
	r := rune(n)
	return r, err == nil && utf8.ValidRune(r) && !unicode.IsControl(r)
}
