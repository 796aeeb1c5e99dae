package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"
)

// event is a line of go test -json.
type event struct{ Action, Package, Test, Output string }

// report turns events back into what go test prints without -json, and collects the skips.
type report struct {
	out io.Writer
	// pending are the packages that have no result yet, in the order in which they start.
	pending []string
	// started has the output of each package that has started and not ended.
	started map[string]*output
	skips   skips
	failed  []string
}

// output is what a package's tests have printed, less that of those which passed or skipped.
type output struct {
	// tests is in order of starting. The package's own lines are under "".
	tests []string
	lines map[string][]string
}

func newReport(out io.Writer, packages []string) *report {
	return &report{out: out, pending: slices.Clone(packages), started: map[string]*output{}, skips: skips{}}
}

// follow reads events to their end. Whenever it has printed no result for a while, it says what it is waiting for.
func (r *report) follow(events io.Reader, quiet time.Duration) error {
	lines := make(chan string)
	var err error
	go func() {
		defer close(lines)
		for reader := bufio.NewReader(events); err == nil; {
			var line string
			line, err = reader.ReadString('\n')
			lines <- line
		}
	}()
	ticker := time.NewTicker(quiet)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			r.sayWaiting()
		case line, more := <-lines:
			if !more && errors.Is(err, io.EOF) {
				return nil
			} else if !more {
				return err
			}
			if r.add(line) {
				ticker.Reset(quiet)
			}
		}
	}
}

func (r *report) sayWaiting() {
	if len(r.pending) == 0 {
		return
	}
	doing := "compiling"
	if r.started[r.pending[0]] != nil {
		doing = "testing"
	}
	fmt.Fprintf(r.out, "... %s %s; %d packages to go\n", doing, path.Base(r.pending[0]), len(r.pending))
}

// add takes one line, and reports whether it ended a package.
func (r *report) add(line string) (ended bool) {
	var e event
	if json.Unmarshal([]byte(line), &e) != nil {
		fmt.Fprint(r.out, line)
		return false
	}
	if e.Package == "" { // the compiler's
		fmt.Fprint(r.out, e.Output)
		return false
	}
	o := r.started[e.Package]
	if o == nil {
		o = &output{lines: map[string][]string{}}
		r.started[e.Package] = o
	}
	switch {
	case e.Action == "run":
		o.tests = append(o.tests, e.Test)
	case e.Action == "output" && !strings.HasPrefix(e.Output, "=== "):
		o.lines[e.Test] = append(o.lines[e.Test], e.Output)
	case e.Test == "" && (e.Action == "pass" || e.Action == "fail" || e.Action == "skip"):
		r.end(e.Package, e.Action == "fail")
		return true
	case e.Action == "skip":
		r.skips.add(e.Test, o.lines[e.Test])
		delete(o.lines, e.Test)
	case e.Action == "pass":
		delete(o.lines, e.Test)
	}
	return false
}

// end prints a package's result, after the output of any test that failed or never ended.
func (r *report) end(name string, failed bool) {
	o := r.started[name]
	delete(r.started, name)
	r.pending = slices.DeleteFunc(r.pending, func(p string) bool { return p == name })
	own := o.lines[""]
	if !failed {
		fmt.Fprint(r.out, strings.Join(own[max(0, len(own)-1):], ""))
		return
	}
	r.failed = append(r.failed, name)
	for _, test := range o.tests {
		// With -json the verdict follows a test's lines. Without, it leads them.
		lines := o.lines[test]
		delete(o.lines, test) // -count repeats a name
		if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "--- FAIL: ") }); i > 0 {
			lines = slices.Concat(lines[i:i+1], lines[:i], lines[i+1:])
		}
		indent := strings.Repeat("    ", strings.Count(test, "/"))
		for line := range strings.Lines(strings.Join(lines, "")) {
			fmt.Fprint(r.out, indent, line)
		}
	}
	fmt.Fprint(r.out, strings.Join(own, ""))
}

// summarize ends the output with the skips and the verdict.
func (r *report) summarize(passed bool) {
	r.skips.print(r.out)
	if passed {
		fmt.Fprintln(r.out, "\nNo test failed.")
		return
	}
	fmt.Fprintln(r.out, "\nFAIL")
	for _, name := range r.failed {
		fmt.Fprintln(r.out, "  "+name)
	}
}
