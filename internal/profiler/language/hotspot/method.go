//go:build linux && (amd64 || arm64)

package hotspot

import (
	"encoding/binary"
	"hash/maphash"
	"path"
	"regexp"
	"slices"
	"sort"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
)

const (
	// maxSymbol is where the name of a class, a method or a file is cut.
	maxSymbol = 256
	// maxLineTable is the most that is read of a method's lines.
	maxLineTable = 32 << 10
	// hasLines is a flag of a ConstMethod.
	hasLines = 1

	methodBytes, callBytes = 224, 64
)

// method is what was read of one Method.
type method struct {
	*aggregate.Function
	// name is the end of the function's.
	name   string
	loader *loader
	proof  proof
	methodKey
	lines []lineStart
	// calls has the name that a bytecode calls, or anyMethod or noMethod.
	calls map[int32]string
}

// methodKey tells a method from one that has taken its address.
type methodKey struct {
	bytecodes           span
	pool, cache, symbol uint64
	// class is a hash of its name.
	class uint64
}

var classSeed = maphash.MakeSeed()

// No method can have these names.
const anyMethod, noMethod = "/", ";"

// readMethod returns the method that is at an address now, or nil.
func (vm *vm) readMethod(r *reader, address uint64) *method {
	l, p := &vm.method, &vm.pool
	constMethod := r.get(address, l.constMethod)
	header := r.at(constMethod, l.size)
	start := constMethod + l.size
	key := methodKey{bytecodes: span{start, start + uint64(uint16(l.codeSize.in(header)))}, pool: l.pool.in(header)}
	key.cache, key.symbol = r.get(key.pool, p.cache), vm.constant(r, key.pool, l.nameAt.in(header))
	if key.symbol == 0 || key.cache != 0 && r.get(key.cache, p.cachePool) != key.pool {
		return nil
	}
	class := r.get(key.pool, p.holder)
	className := vm.symbol(r, r.get(class, p.className))
	key.class = maphash.String(classSeed, className)
	if known := vm.methods[address]; known != nil && known.methodKey == key && !known.loader.gone {
		return known
	}

	name := vm.symbol(r, key.symbol)
	loader := r.get(class, vm.loader.ofClass)
	if className == "" || name == "" || loader == 0 {
		return nil
	}
	m := &method{Function: &aggregate.Function{Name: stableName(className) + "." + name, FrameType: frameType}, methodKey: key}
	m.name = m.Name[len(m.Name)-len(name):]
	if file := vm.symbol(r, vm.constant(r, key.pool, r.get(key.pool, p.fileInPool)+r.get(class, p.fileInClass))); file != "" {
		m.File = path.Join(path.Dir(className), stableFile(file))
	}
	if end := constMethod + 8*l.words.in(header); l.flags.in(header)&hasLines != 0 && end > m.bytecodes.end {
		in := stream{data: r.at(m.bytecodes.end, min(end-m.bytecodes.end, maxLineTable)), excluded: vm.excluded}
		m.lines = slices.Clone(in.lines())
		slices.SortStableFunc(m.lines, func(a, b lineStart) int { return int(a.bci) - int(b.bci) })
	}
	if r.err != nil {
		return nil
	}
	m.StartLine, m.loader = int64(m.lineAt(0)), vm.loaderAt(loader)
	vm.methods[address] = m
	vm.bytes.Add(int64(methodBytes + m.Bytes() + 4*cap(m.lines)))
	return m
}

// constant returns an entry of a constant pool, or zero.
func (vm *vm) constant(r *reader, pool, index uint64) uint64 {
	if index == 0 || index >= r.get(pool, vm.pool.length) {
		return 0
	}
	return r.word(pool + vm.pool.size + 8*index)
}

func (vm *vm) symbol(r *reader, address uint64) string {
	address &^= 1 // JDK 8 tags some
	length := r.get(address, vm.pool.symbolLength)
	if length == 0 {
		return ""
	}
	return printable(string(r.at(address+uint64(vm.pool.symbolBody.offset), min(length, maxSymbol))))
}

func printable(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

// generated matches what differs from run to run in the name of a class that the JDK has made: the
// address of a hidden one, and the number of a lambda, a proxy, a reflective accessor or a method handle.
var generated = regexp.MustCompile(`[+/]0x[0-9a-f]+$|(\$\$Lambda)\$\d+|^(jdk/proxy)\d+|(/\$Proxy|^\$Proxy|reflect/Generated[A-Za-z]*Accessor|LambdaForm\$[A-Z]+)\d+`)

// stableName turns the VM's name for a class into Java's.
func stableName(class string) string {
	if strings.ContainsAny(class, "0123456789") {
		class = generated.ReplaceAllString(class, "$1$2$3")
	}
	return strings.ReplaceAll(class, "/", ".")
}

func stableFile(file string) string {
	if strings.HasPrefix(file, "LambdaForm$") {
		return strings.TrimRight(file, "0123456789")
	}
	return file
}

func (m *method) isNative() bool { return m.bytecodes.start == m.bytecodes.end }

// lineAt gives zero if it is not known.
func (m *method) lineAt(bci int32) uint32 {
	i := sort.Search(len(m.lines), func(i int) bool { return int32(m.lines[i].bci) > max(bci, 0) })
	if i == 0 {
		return 0
	}
	return uint32(m.lines[i-1].line)
}

// readCall returns the name of the method that a bytecode calls, or nothing if that cannot be read.
func (vm *vm) readCall(r *reader, m *method, bci int32) string {
	const invokeVirtual, invokeInterface, invokeDynamic, firstPrivate = 182, 185, 186, 202
	address, p := m.bytecodes.start+uint64(bci), &vm.pool
	code := r.at(address, 3)
	var name string
	switch {
	case code == nil || !m.bytecodes.has(address):
		return ""
	case code[0] == invokeDynamic || code[0] >= firstPrivate: // such as a breakpoint, or the call of a method handle
		name = anyMethod
	case code[0] < invokeVirtual || code[0] > invokeInterface:
		name = noMethod
	default:
		entries := m.cache
		if p.entries.exists() {
			entries = r.get(m.cache, p.entries)
		}
		index := r.get(entries+p.firstEntry+p.entrySize*uint64(binary.LittleEndian.Uint16(code[1:])), p.entryIndex)
		nameAndType := vm.constant(r, m.pool, vm.constant(r, m.pool, index)>>16&0xffff)
		name = vm.symbol(r, vm.constant(r, m.pool, nameAndType&0xffff))
	}
	if name == "" {
		return ""
	}
	if name == "invokeBasic" || strings.HasPrefix(name, "linkTo") {
		name = anyMethod
	}
	if m.calls == nil {
		m.calls = map[int32]string{}
		vm.bytes.Add(4 * callBytes)
	}
	m.calls[bci] = name
	vm.bytes.Add(int64(callBytes + len(name)))
	return name
}
