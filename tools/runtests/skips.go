package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// lackPrefix starts the message of testbed.Lacks, which goes on with what is lacking and how to get it.
const lackPrefix = "this test needs "

// lineWidth is where a list of tests is wrapped.
const lineWidth = 120

// skips has the names of the tests that skipped, by their reason.
type skips map[string][]string

var logged = regexp.MustCompile(`^\s+\S+\.go:\d+: (.*)`)

// add takes the last line that a test logged as its reason.
func (s skips) add(test string, lines []string) {
	reason := "no reason given"
	for _, line := range lines {
		if match := logged.FindStringSubmatch(line); match != nil {
			reason = match[1]
		}
	}
	s[reason] = append(s[reason], test)
}

// print ends with a table of what is lacking, since that is what the reader can act on.
func (s skips) print(out io.Writer) {
	if len(s) == 0 {
		return
	}
	var lacks, packages []string
	fmt.Fprintln(out, "\nSkipped tests:")
	for _, reason := range slices.Sorted(maps.Keys(s)) {
		fmt.Fprintf(out, "  %s\n%s", reason, wrap(topLevel(s[reason])))
		lack, isLack := strings.CutPrefix(reason, lackPrefix)
		if !isLack {
			continue
		}
		what, how, _ := strings.Cut(lack, ": ")
		lacks = append(lacks, fmt.Sprintf("  %5d  %-28s  %s", len(s[reason]), what, cmp.Or(how, "see docs/development.md")))
		if name, ok := strings.CutPrefix(how, "apt install "); ok {
			packages = append(packages, name)
		}
	}
	if len(lacks) > 0 {
		fmt.Fprintf(out, "\n  %5s  %-28s  %s\n%s\n", "tests", "skipped for lack of", "to get it", strings.Join(lacks, "\n"))
	}
	if len(packages) > 0 {
		slices.Sort(packages)
		fmt.Fprintf(out, "\nOn Debian: apt install %s\n", strings.Join(slices.Compact(packages), " "))
		fmt.Fprintln(out, "A test names only the first thing that it lacks. .ci/run installs them all.")
	}
}

// topLevel names each test once, however many of its subtests skipped.
func topLevel(tests []string) []string {
	names := map[string]bool{}
	for _, test := range tests {
		name, _, isSubtest := strings.Cut(test, "/")
		if isSubtest {
			name += "/..."
		}
		names[name] = true
	}
	return slices.Sorted(maps.Keys(names))
}

func wrap(words []string) string {
	const indent = "     "
	var text strings.Builder
	line := indent
	for _, word := range words {
		if line != indent && len(line)+1+len(word) > lineWidth {
			text.WriteString(line + "\n")
			line = indent
		}
		line += " " + word
	}
	return text.String() + line + "\n"
}
