package demangle

import "strings"

const (
	digits = "0123456789"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	lower  = "abcdefghijklmnopqrstuvwxyz"

	hexDigits = digits + "abcdef"
)

// scanner reads a mangled name. Once it has failed it has no more input, so every parser on it winds up.
type scanner struct {
	rest   string
	failed bool
}

func (s *scanner) fail() { s.rest, s.failed = "", true }

func (s *scanner) at(prefix string) bool { return strings.HasPrefix(s.rest, prefix) }

// in reports whether the byte at an offset is one of a set.
func (s *scanner) in(offset int, set string) bool {
	return offset < len(s.rest) && strings.IndexByte(set, s.rest[offset]) >= 0
}

// atEnd reports whether all is read, up to a suffix such as .cold or .llvm.123.
func (s *scanner) atEnd() bool { return !s.failed && (s.rest == "" || s.at(".")) }

func (s *scanner) take(n int) string {
	if n > len(s.rest) {
		s.fail()
		return ""
	}
	text := s.rest[:n]
	s.rest = s.rest[n:]
	return text
}

func (s *scanner) takeAll(set string) string {
	n := 0
	for s.in(n, set) {
		n++
	}
	return s.take(n)
}

func (s *scanner) accept(prefix string) bool {
	if !s.at(prefix) {
		return false
	}
	s.take(len(prefix))
	return true
}

func (s *scanner) expect(prefix string) {
	if !s.accept(prefix) {
		s.fail()
	}
}

// more reports whether a list has another item, and otherwise takes its end mark.
func (s *scanner) more(end string) bool { return !s.failed && !s.accept(end) }

// length reads the decimal length of an identifier. A zero is a whole number, whatever follows it.
func (s *scanner) length() int {
	if s.accept("0") {
		return 0
	}
	if !s.in(0, digits) {
		s.fail()
	}
	n := 0
	for s.in(0, digits) && n <= maxMangled {
		n = 10*n + int(s.take(1)[0]-'0')
	}
	return n
}

// identifier reads a length, and then that many bytes.
func (s *scanner) identifier() string {
	n := s.length()
	if n == 0 {
		s.fail()
	}
	return s.take(n)
}
