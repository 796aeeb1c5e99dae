package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

// reload has a running agent read its configuration again, if that is valid, and returns an exit code.
func reload(arguments []string) (exitCode int) {
	pid, err := strconv.Atoi(strings.Join(arguments, " "))
	if err != nil || pid <= 0 {
		fmt.Fprintln(os.Stderr, "Usage: otelcol-perf reload PID\nValidates a running agent's configuration, and has the agent read it again if it is valid.")
		return 2
	}
	if err := validateAndSignal(pid); err != nil {
		fmt.Fprintf(os.Stderr, "Process %d was not reloaded: %v\n", pid, err)
		return 1
	}
	return 0
}

// validateAndSignal takes the arguments, environment and directory from the agent itself, since it will reload with
// those. A unit's own may have been edited since the agent started.
func validateAndSignal(pid int) error {
	agent, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	proc := "/proc/" + strconv.Itoa(pid)
	command, err := readStrings(proc + "/cmdline")
	if err != nil {
		return err
	}
	environment, err := readStrings(proc + "/environ")
	if err != nil {
		return err
	}
	validate := exec.Command("/proc/self/exe", append([]string{"validate"}, command[1:]...)...)
	validate.Env, validate.Dir = environment, proc+"/cwd"
	validate.Stdout, validate.Stderr = os.Stdout, os.Stderr
	err = validate.Run()
	if _, exited := errors.AsType[*exec.ExitError](err); exited {
		return errors.New("its configuration is not valid")
	} else if err != nil {
		return err
	}
	return agent.Signal(syscall.SIGHUP)
}

// readStrings reads a file of strings that each end in NUL. It returns at least one.
func readStrings(path string) ([]string, error) {
	text, err := os.ReadFile(path)
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00"), err
}
