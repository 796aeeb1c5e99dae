package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
)

// pasted is what a copy from a page or an editor leaves in YAML. The eye does not see it, and the parser's errors do not name it.
var pasted = []struct {
	pattern *regexp.Regexp
	advice  string
}{
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "this line is indented with a tab: YAML takes only spaces"},
	{regexp.MustCompile(`^[ -]*([\w./-]+: *)?\x{a0}`), "this line has a no-break space (U+00A0): type a plain one"},
	{regexp.MustCompile("^\ufeff?```"), "this line is a Markdown fence: remove it"},
}

// The generated main has no place to look at a file, so this runs before it. It only advises: the Collector decides.
func init() {
	for i, argument := range os.Args {
		uri, isConfig := strings.CutPrefix(argument, "--config=")
		if isConfig || i > 0 && os.Args[i-1] == "--config" {
			adviseOn(strings.TrimPrefix(uri, "file:"))
		}
	}
}

// adviseOn names the first such line of a file.
func adviseOn(path string) {
	// A pipe can be read only once.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return
	}
	text, _ := os.ReadFile(path) // the Collector reports a file that cannot be read
	for i, line := range strings.Split(string(text), "\n") {
		for _, p := range pasted {
			if p.pattern.MatchString(line) {
				fmt.Fprintf(os.Stderr, "%s:%d: %s\n", path, i+1, p.advice)
				return
			}
		}
	}
}
