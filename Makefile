export CGO_ENABLED := 0

BINARY := bin/otelcol-perf
LINT_VERSION := v2.15.0
LINT := .cache/golangci-lint-$(LINT_VERSION)/golangci-lint
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
# Tests are built as the user. What they build themselves goes to root's own build cache.
AS_ROOT = $(if $(SUDO),-exec 'sudo -H env "PATH=$(PATH)" "GOMODCACHE=$(shell go env GOMODCACHE)" CI=$(CI) RAPID_SEED=$(RAPID_SEED)')
# Property tests are repeatable. Try others with `make test RAPID_SEED=7`.
export RAPID_SEED ?= 1
FUZZTIME ?= 20s

.PHONY: build run test test-root e2e test-kernels bench fuzz generate check-generated check-portable lint

build:
	go build -o $(BINARY) ./cmd/otelcol-perf

run: build
	@echo "In ten seconds, try: go tool pprof -top http://localhost:4319/pprof"
	$(SUDO) env OTELCOL_PERF_PPROF_TARGETS="$$OTELCOL_PERF_PPROF_TARGETS" $(BINARY) --config builtin:local $(ARGS)

test:
	go test ./...
	@$(if $(SUDO),echo "Tests that need root were skipped. Run them with: make test-root")

test-root:
	go test $(AS_ROOT) ./...

e2e:
	go test $(AS_ROOT) -p 1 -tags e2e -count 1 -v -run '^TestCompleteStacks' ./receiver/perfreceiver

test-kernels:
	test/kernels/run.sh

bench:
	go test $(AS_ROOT) -p 1 -run '^$$' -bench . -timeout 60m ./...

fuzz:
	@set -e; git grep -o '^func Fuzz[A-Za-z]*' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "./$$(dirname "$$file")"; \
	done

# Needs clang-19 and llvm-19, for the BPF objects.
generate:
	go generate ./...
	go mod tidy

check-generated: generate
	@test -z "$$(git status --porcelain)" || { git status --short; echo "Run make generate, and commit the result."; exit 1; }

check-portable:
	@set -e; for system in linux/arm64 darwin/arm64 windows/amd64; do \
		echo "$$system"; GOOS=$${system%/*} GOARCH=$${system#*/} go build $$(go list ./receiver/* ./processor/* ./exporter/* ./provider/*); \
	done

lint: $(LINT)
	$(LINT) run

$(LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
