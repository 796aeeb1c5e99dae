package main

import (
	"fmt"
	"os"
)

// The generated main has no place for more subcommands, so these run before it.
func init() {
	if len(os.Args) < 2 {
		return
	}
	switch os.Args[1] {
	case "check":
		os.Exit(check(os.Args[2:], os.Stdout))
	case "reload":
		os.Exit(reload(os.Args[2:]))
	case "help", "--help", "-h":
		fmt.Print("Profile this machine:   otelcol-perf --config builtin:local\nSee what it supports:   otelcol-perf check\nReload a running agent: otelcol-perf reload PID\n\n")
	}
}
