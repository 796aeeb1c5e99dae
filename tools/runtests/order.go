package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// lightestFirst orders packages by how many others must be compiled for their tests, since go test starts them in order.
func lightestFirst(dir string, patterns []string) ([]string, error) {
	list := exec.Command("go", slices.Concat([]string{"list", "-e", "-test", "-buildvcs=false", "-f", "{{if not .ForTest}}{{.ImportPath}} {{len .Deps}}{{end}}"}, patterns)...)
	list.Dir = dir
	list.Stderr = os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, err
	}
	var packages []string
	weights := map[string]int{}
	for line := range strings.Lines(string(out)) {
		var name string
		var dependencies int
		if _, err := fmt.Sscan(line, &name, &dependencies); err != nil {
			return nil, fmt.Errorf("go list printed %q: %w", line, err)
		}
		name, isTest := strings.CutSuffix(name, ".test")
		if !isTest {
			packages = append(packages, name)
		}
		weights[name] = max(weights[name], dependencies)
	}
	if len(packages) == 0 {
		return nil, fmt.Errorf("no package matches %q", patterns)
	}
	// These tests build the distribution themselves. After its own tests, they find it compiled.
	for name := range weights {
		if strings.HasSuffix(name, "/test/distribution") {
			weights[name] = 1 << 30
		}
	}
	slices.SortStableFunc(packages, func(a, b string) int { return cmp.Compare(weights[a], weights[b]) })
	return packages, nil
}
