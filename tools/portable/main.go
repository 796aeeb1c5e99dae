// Command portable type-checks packages, and all that they import, for another
// system. It takes a fraction of the time that compiling them would.
//
//	portable GOOS/GOARCH PATTERN...
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/tools/go/packages"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: portable GOOS/GOARCH PATTERN...")
		os.Exit(2)
	}
	if err := check(os.Args[1], os.Args[2:]...); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[1], err)
		os.Exit(1)
	}
}

func check(system string, patterns ...string) error {
	goos, goarch, _ := strings.Cut(system, "/")
	loaded, err := packages.Load(&packages.Config{
		Mode: packages.LoadAllSyntax,
		Env:  append(os.Environ(), "GOOS="+goos, "GOARCH="+goarch),
	}, patterns...)
	if err != nil {
		return err
	}
	if len(loaded) == 0 {
		return fmt.Errorf("no package matches %v", patterns)
	}
	var faults []error
	for pkg := range packages.Postorder(loaded) {
		for _, fault := range pkg.Errors {
			faults = append(faults, fault)
		}
	}
	return errors.Join(faults...)
}
