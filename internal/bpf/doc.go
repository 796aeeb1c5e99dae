// Package bpf loads the programs that run in the kernel, and reads what they
// report: stack samples, and cgroups as they are made and removed. Nothing is
// pinned, so closing the descriptors leaves nothing behind.
package bpf

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target amd64,arm64 -tags linux -type sample_header -type cgroup_event -type record_kind -type policy -type counter -type hints -type stack_end kernel c/sampler.c -- -Wall -Werror -mcpu=v2
