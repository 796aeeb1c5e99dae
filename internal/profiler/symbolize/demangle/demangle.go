// Package demangle turns the symbols of C++ and Rust functions into the names
// that their source has. Any tenant can write a symbol, so the work is bounded.
//
// A mangled name refers back to its own earlier parts, and can double in length
// with every few bytes. github.com/ianlancetaylor/demangle bounds that when it
// prints a C++ name, but not when it parses one. So this package parses C++
// names in one pass, leaves out parameters and template arguments, and has the
// library print the rest.
//
// Rust's two manglings are read here, since the library's names differ from
// those of Rust's backtraces. It drops a leading underscore, leaves non-ASCII
// letters escaped, and misreads nested closures.
package demangle

import (
	"strings"
	"unicode/utf8"
)

const (
	// maxMangled is the most that is read of a name. The readers of files cut names there too.
	maxMangled = 4096
	// maxReadable is the length at which a readable name is cut, cutMark included.
	maxReadable = 1024
	cutMark     = "…"
	// maxDepth limits how deeply types nest. Printing a C++ type takes time quadratic in that.
	maxDepth = 500
)

// IsMangled reports whether a name starts as those of C++ and Rust do.
func IsMangled(name string) bool {
	return strings.HasPrefix(name, "_Z") || strings.HasPrefix(name, "_R")
}

// Readable returns a name such as std::vector::push_back, or false if the name is not a mangled one.
// It leaves out the suffix of a compiler's copy of the function, such as .cold.
// A name that is too long to read or to show ends in an ellipsis.
func Readable(name string) (string, bool) {
	if !IsMangled(name) {
		return "", false
	}
	name = name[:min(len(name), maxMangled)]
	var text string
	var whole bool
	if name[1] == 'R' {
		text, whole = rustV0(name)
	} else if text, whole = rustLegacy(name); !whole {
		text, whole = cpp(name)
	}
	switch {
	case text == "":
		return "", false
	case len(text) > maxReadable, !whole && len(name) == maxMangled:
		return cut(text), true
	case whole:
		return strings.Clone(text), true // without a buffer's spare room
	}
	return "", false
}

// cut ends a name with cutMark, between two characters.
func cut(text string) string {
	end := min(len(text), maxReadable-len(cutMark))
	for end > 0 && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + cutMark
}
