package testbed

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// recorder notes how a test would have ended.
type recorder struct {
	testing.TB
	skipped, failed string
}

func (r *recorder) Skip(arguments ...any) {
	r.skipped = fmt.Sprint(arguments...)
	runtime.Goexit()
}

func (r *recorder) Fatal(arguments ...any) {
	r.failed = fmt.Sprint(arguments...)
	runtime.Goexit()
}

func (r *recorder) Errorf(format string, arguments ...any) {
	r.failed = fmt.Sprintf(format, arguments...)
}

func (r *recorder) FailNow() { runtime.Goexit() }

func record(t *testing.T, ci string, test func(testing.TB)) *recorder {
	t.Setenv("CI", ci)
	r, done := &recorder{TB: t}, make(chan struct{})
	go func() {
		defer close(done)
		test(r)
	}()
	<-done
	return r
}

func TestAMissingToolSkipsExceptInCI(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	run := func(t testing.TB) { Run(t, "llvm-addr2line-19") }
	const want = "this test needs llvm-addr2line-19: apt install llvm-19"
	assert.Equal(t, want, record(t, "", run).skipped)
	assert.Equal(t, want, record(t, "true", run).failed)
}

func TestAMissingPartOfACompilerSkipsAndAnErrorInTheSourceFails(t *testing.T) {
	needToolchain(t, "gcc")
	r := record(t, "", func(t testing.TB) { CWorkload(t, "loop", "-fuse-ld=absent") })
	assert.Equal(t, "this test needs ld.absent", r.skipped)

	r = record(t, "", func(t testing.TB) { CWorkload(t, "not a name") })
	assert.Empty(t, r.skipped)
	assert.Contains(t, r.failed, "workload.c")

	// This gcc has no headers, like one that was installed without its recommended packages.
	wrapper := filepath.Join(t.TempDir(), "gcc")
	gcc := strings.TrimSpace(Run(t, "sh", "-c", "command -v gcc"))
	require.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\nexec "+gcc+" -nostdinc \"$@\"\n"), 0o700))
	t.Setenv("PATH", filepath.Dir(wrapper)+":"+os.Getenv("PATH"))
	r = record(t, "", func(t testing.TB) { CWorkload(t, "loop") })
	assert.Equal(t, "this test needs the C library's headers: apt install libc6-dev", r.skipped)
}

func TestCIInstallsEveryPackageThatASkipNames(t *testing.T) {
	script, err := os.ReadFile("../../.ci/run")
	require.NoError(t, err)
	words := regexp.MustCompile(`[\w+-]+`).FindAllString(string(script), -1)
	for name := range debianPackages {
		assert.Contains(t, words, name)
	}
}
