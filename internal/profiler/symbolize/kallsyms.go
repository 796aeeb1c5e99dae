package symbolize

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"
	"unsafe"
)

// The names of kernel code that is not a module.
const (
	KernelImage = "[kernel.kallsyms]"
	KernelBPF   = "[bpf]"
)

const maxKernelSymbols = 4 << 20

// ErrKernelHidden means that kallsyms shows no addresses.
var ErrKernelHidden = errors.New("kernel addresses are hidden: grant CAP_SYSLOG, and set kernel.kptr_restrict to 0 or 1")

// KernelSymbol is a place in the kernel. It holds no address of the running
// kernel, since that would give away its randomised layout.
type KernelSymbol struct {
	// Name is empty if no function covers the address.
	Name string
	// Module is KernelImage, KernelBPF, or a module's name in brackets.
	Module string
	// Offset counts from the start of the image, the module or the BPF program.
	Offset uint64
}

type kallsyms struct {
	// packed has the functions of the image, and functions the rest.
	packed    packedFunctions
	functions []kernelFunction
	names     []byte
	owners    []string
	image     span
	modules   map[string]span
	// programSizes bounds BPF programs, which lie among code that has no symbols, such as seccomp filters.
	programSizes map[uint64]uint64
}

type kernelFunction struct {
	address       uint64
	name          uint32
	length, owner uint16
}

type span struct{ start, end uint64 }

func (s span) holds(address uint64) bool { return s.start <= address && address < s.end }

func (k *kallsyms) Bytes() int {
	return k.packed.bytes + cap(k.functions)*int(unsafe.Sizeof(kernelFunction{})) + cap(k.names) + 32*len(k.programSizes)
}

// parseKallsyms reads lines of "address type name", with a tab and "[owner]" outside the image.
func parseKallsyms(r io.Reader, modules map[string]span) (*kallsyms, error) {
	k := &kallsyms{owners: []string{KernelImage}, modules: modules}
	owners := map[string]uint16{}
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), 64<<10)
	for count := 0; count < maxKernelSymbols && lines.Scan(); count++ {
		address, rest, ok := cutAddress(lines.Bytes())
		if !ok || len(rest) < 3 {
			return nil, fmt.Errorf("kallsyms has the line %q", lines.Text())
		}
		name, owner := rest[2:], []byte(nil)
		if name[len(name)-1] == ']' {
			name, owner, _ = bytes.Cut(name, []byte("\t"))
		}
		switch string(name) {
		case "_stext":
			k.image.start = address
		case "_etext":
			k.image.end = address
		}
		if kind := rest[0] | 0x20; kind != 't' && kind != 'w' || isKernelMarker(name) {
			continue
		}
		if len(owner) == 0 && k.packed.add(address, name) {
			continue
		}
		var number uint16
		if len(owner) > 0 {
			if number = owners[string(owner)]; number == 0 {
				number = uint16(len(k.owners))
				owners[string(owner)], k.owners = number, append(k.owners, string(owner))
			}
		}
		k.functions = append(k.functions, kernelFunction{address, uint32(len(k.names)), uint16(len(name)), number})
		k.names = append(k.names, name...)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("cannot read kallsyms: %w", err)
	}
	if k.image.start == 0 {
		return nil, ErrKernelHidden
	}
	k.packed.flush()
	// Of the symbols at one address, the kernel lists the best first.
	slices.SortStableFunc(k.functions, func(a, b kernelFunction) int { return cmp.Compare(a.address, b.address) })
	k.functions = slices.Clone(slices.CompactFunc(k.functions, func(a, b kernelFunction) bool { return a.address == b.address }))
	k.names = slices.Clone(k.names)
	return k, nil
}

// notHex is the value in hexDigits of a byte that is no digit.
const notHex = 0x10

var hexDigits = func() (values [256]byte) {
	for c := range values {
		values[c] = byte(min(uint(strings.IndexByte("0123456789abcdef", byte(c))), notHex))
	}
	return values
}()

// cutAddress takes the digits and the space that start a line. strconv takes several times as long over the usual sixteen.
func cutAddress(line []byte) (address uint64, rest []byte, ok bool) {
	const usual = 16
	if len(line) > usual && line[usual] == ' ' {
		var all byte
		for _, c := range line[:usual] {
			all |= hexDigits[c]
			address = address<<4 | uint64(hexDigits[c])
		}
		if all < notHex {
			return address, line[usual+1:], true
		}
	}
	digits, rest, _ := bytes.Cut(line, []byte(" "))
	address, err := strconv.ParseUint(string(digits), 16, 64)
	return address, rest, err == nil
}

// isKernelMarker is true for symbols that mark padding or the bounds of a section.
func isKernelMarker(name []byte) bool {
	return bytes.HasPrefix(name, []byte("__pfx_")) || bytes.HasPrefix(name, []byte("__cfi_")) || bytes.HasPrefix(name, []byte("$")) ||
		bytes.HasSuffix(name, []byte("_text_start")) || bytes.HasSuffix(name, []byte("_text_end"))
}

func (k *kallsyms) lookup(address uint64) KernelSymbol {
	start, name := k.packed.lookup(address)
	owner := KernelImage
	if after := sort.Search(len(k.functions), func(i int) bool { return k.functions[i].address > address }); after > 0 {
		if fn := k.functions[after-1]; fn.address > start {
			start, name, owner = fn.address, string(k.names[fn.name:][:fn.length]), k.owners[fn.owner]
		}
	}
	extent, isModule := k.modules[owner]
	if owner == KernelImage {
		extent = k.image
	} else if !isModule {
		extent = span{start, start + k.programSizes[start]}
	}
	if name == "" || !extent.holds(address) {
		return KernelSymbol{Module: KernelImage}
	}
	return KernelSymbol{Name: name, Module: owner, Offset: address - extent.start}
}

// parseModules reads /proc/modules, whose lines are "name size users dependants state address".
func parseModules(text string) map[string]span {
	modules := map[string]span{}
	for line := range strings.Lines(text) {
		if fields := strings.Fields(line); len(fields) >= 6 {
			size, _ := strconv.ParseUint(fields[1], 10, 64)
			start, _ := strconv.ParseUint(fields[5], 0, 64)
			modules["["+fields[0]+"]"] = span{start, start + size}
		}
	}
	return modules
}
