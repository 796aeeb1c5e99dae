package v8

//go:generate go tool bpf2go -cc clang-19 -strip llvm-strip-19 -target amd64,arm64 -tags linux -no-global-types -type settings -type head -type frame -type function -type site -type v8_constant kernel c/v8.c -- -Wall -Werror -mcpu=v2 -iquote ../../../bpf/c
