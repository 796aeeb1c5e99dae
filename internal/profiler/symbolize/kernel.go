package symbolize

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/cache"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/demangle"
)

var kernelID = cache.Key{Part: cache.Symbols, Kind: "kernel"}

// hiddenKernel is cached in place of the symbols, or each interval would read them again in vain.
type hiddenKernel struct{}

func (hiddenKernel) Bytes() int { return 0 }

// Kernel names kernel addresses. There is one KernelSymbol for each, even with
// an error. With no addresses it only reads the symbols, and reports whether it could.
// The tenants that sampled the kernel share the symbols' cost in the cache with the node.
func (s *Symbolizer) Kernel(addresses []uint64, tenants ...uint64) ([]KernelSymbol, error) {
	index, err := s.kernelIndex(addresses)
	s.getFor(tenants, kernelID)
	symbols := make([]KernelSymbol, len(addresses))
	for i, address := range addresses {
		symbols[i] = index.lookup(address)
		if readable, ok := demangle.Readable(symbols[i].Name); ok { // a driver in Rust
			symbols[i].Name = readable
		}
	}
	return symbols, err
}

func (s *Symbolizer) kernelIndex(addresses []uint64) (*kallsyms, error) {
	switch cached := s.cache.Get(0, kernelID).(type) {
	case hiddenKernel:
		return &kallsyms{}, ErrKernelHidden
	case *kallsyms:
		inModule := slices.ContainsFunc(addresses, func(address uint64) bool { return !cached.image.holds(address) })
		if !inModule || maps.Equal(cached.modules, s.modules()) {
			return cached, nil
		}
	}
	file, err := os.Open(filepath.Join(s.proc, "kallsyms"))
	if err != nil {
		return &kallsyms{}, fmt.Errorf("cannot read the kernel's symbols: %w", err)
	}
	defer file.Close()
	index, err := parseKallsyms(file, s.modules())
	if errors.Is(err, ErrKernelHidden) {
		s.cache.Put(0, kernelID, hiddenKernel{})
	}
	if err != nil {
		return &kallsyms{}, err
	}
	if s.ProgramSizes != nil {
		index.programSizes = s.ProgramSizes()
	}
	s.cache.Put(0, kernelID, index)
	return index, nil
}

func (s *Symbolizer) modules() map[string]span {
	text, _ := os.ReadFile(filepath.Join(s.proc, "modules")) // a kernel without modules has no such file
	return parseModules(string(text))
}

// KernelReadable reports why the kernel's symbols cannot be used, from the first of them alone.
func KernelReadable(proc string) error {
	file, err := os.Open(filepath.Join(proc, "kallsyms"))
	if err != nil {
		return fmt.Errorf("cannot read the kernel's symbols: %w", err)
	}
	defer file.Close()
	// Per-CPU variables come first on some kernels, and their addresses start at zero.
	for lines := bufio.NewScanner(file); lines.Scan(); {
		if address, rest, _ := strings.Cut(lines.Text(), " "); rest == "T _stext" && strings.Trim(address, "0") != "" {
			return nil
		} else if rest == "T _stext" {
			break
		}
	}
	return ErrKernelHidden
}
