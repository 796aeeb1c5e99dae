// Command runtests is `go test` for `make test`. It starts with the packages that compile soonest, prints go test's
// usual lines, and ends with what was skipped and why. It imports only the standard library, so that it starts at once.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// quietLimit is how long nothing may be printed before a line says what the run is waiting for.
const quietLimit = time.Minute

func main() {
	patterns := flag.String("packages", "./...", "the packages to test; flags for go test follow --")
	flag.Parse()
	err := run(".", strings.Fields(*patterns), flag.Args(), os.Stdout)
	if err == nil {
		return
	}
	// The go command has said why it failed.
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		fmt.Fprintln(os.Stderr, "runtests:", err)
	}
	os.Exit(1)
}

// run tests packages of the module in dir. It returns an error if go test fails.
func run(dir string, patterns, flags []string, out io.Writer) error {
	packages, err := lightestFirst(dir, patterns)
	if err != nil {
		return err
	}
	test := exec.Command("go", slices.Concat([]string{"test", "-json"}, flags, packages)...)
	test.Dir = dir
	test.Env = append(os.Environ(), "TESTBED_TOOLS="+installedTools())
	test.Stderr = os.Stderr
	events, err := test.StdoutPipe()
	if err != nil {
		return err
	}
	if err := test.Start(); err != nil {
		return err
	}
	r := newReport(out, packages)
	err = errors.Join(r.follow(events, quietLimit), test.Wait())
	r.summarize(err == nil)
	return err
}
