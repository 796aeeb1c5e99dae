// Package demangle makes C++ and Rust names readable, in bounded time. The
// library that it builds on can take time and memory exponential in a C++
// name's length, so that is given only a name's outline: no parameters, template
// arguments or references to earlier parts.
package demangle

import (
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// A readable name is cut at 1,024 bytes. Rust's keep their type arguments, which often say what they do.
var (
	rustOptions = []demangle.Option{demangle.MaxLength(10)}
	cppOptions  = []demangle.Option{demangle.MaxLength(10), demangle.NoParams, demangle.NoEnclosingParams, demangle.NoTemplateParams}
)

// IsMangled reports whether a name starts as those of C++ and Rust do.
func IsMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// Readable returns a name such as std::vector::push_back, unless it cannot make sense of the mangled one.
func Readable(name string) (string, bool) {
	if !IsMangled(name) {
		return "", false
	}
	options := rustOptions
	if name[1] == 'Z' { // Rust's older mangling too
		simple, ok := outline(name)
		if !ok {
			return "", false
		}
		name, options = simple, cppOptions
	}
	text, err := demangle.ToString(name, options...)
	return strings.Clone(text), err == nil && text != ""
}
