//go:build linux && (amd64 || arm64)

package bpf

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/btf"
)

// placeholderPrefix and a runtime's number name the function of c/runtimes.h that the runtime's code replaces.
const placeholderPrefix = "runtime_"

// linker loads the programs that take samples, with the code of the runtimes seen so far.
//
// A tail call or an extension program for each runtime would spare the verifier the common part,
// but before Linux 6.0 neither works on arm64 in a program that has functions.
type linker struct {
	// maps are those that the programs share, by name.
	maps map[string]*ebpf.Map
	// relocated has the instructions that depend on the kernel's layout, by program. Keeping
	// these few spares later loads the kernel's BTF, and spares the heap the rest of the code.
	relocated map[string][]relocated
	// current has the programs in use, by name.
	current map[string]*ebpf.Program
}

type relocated struct {
	index       int
	instruction asm.Instruction
}

// relocate gives a collection's programs the running kernel's offsets.
func relocate(spec *ebpf.CollectionSpec) (map[string][]relocated, error) {
	kernel, err := kernelTypes().Kernel()
	if err != nil {
		return nil, fmt.Errorf("cannot read the kernel's BTF: %w", err)
	}
	all := map[string][]relocated{}
	for name, program := range spec.Programs {
		var relocations []*btf.CORERelocation
		var changed []relocated
		for i, instruction := range program.Instructions {
			if relocation := btf.CORERelocationMetadata(&instruction); relocation != nil {
				relocations = append(relocations, relocation)
				changed = append(changed, relocated{i, instruction.WithMetadata(asm.Metadata{})})
			}
		}
		fixups, err := btf.CORERelocate(relocations, []*btf.Spec{kernel}, spec.ByteOrder, spec.Types.TypeID)
		for i := 0; err == nil && i < len(fixups); i++ {
			err = fixups[i].Apply(&changed[i].instruction)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot fit the BPF program %s to this kernel: %w", name, err)
		}
		all[name] = changed
		applyRelocated(program.Instructions, changed)
	}
	return all, nil
}

func applyRelocated(instructions asm.Instructions, changed []relocated) {
	for _, c := range changed {
		instructions[c.index] = btf.WithCORERelocationMetadata(c.instruction.WithMetadata(instructions[c.index].Metadata), nil)
	}
}

// install loads programs with these runtimes, and makes them the ones that run. Each is listed with the array that its entry point calls.
func (l *linker) install(programs map[*ebpf.ProgramSpec]*ebpf.Map, runtimes []*loadedRuntime) error {
	for spec, array := range programs {
		applyRelocated(spec.Instructions, l.relocated[spec.Name])
		var err error
		if spec.Instructions, err = l.link(spec.Instructions, runtimes); err != nil {
			return err
		}
		program, err := ebpf.NewProgram(spec)
		if err != nil {
			return err
		}
		if err := array.Put(uint32(0), program); err != nil {
			_ = program.Close()
			return err
		}
		_ = l.current[spec.Name].Close() // the kernel frees it once no CPU is in it
		l.current[spec.Name] = program
	}
	return nil
}

// link returns a program's instructions with the runtimes' code in the place of the placeholders.
func (l *linker) link(program asm.Instructions, runtimes []*loadedRuntime) (asm.Instructions, error) {
	var linked asm.Instructions
	inPlaceholder := false
	for _, instruction := range program {
		if btf.FuncMetadata(&instruction) != nil {
			inPlaceholder = strings.HasPrefix(instruction.Symbol(), placeholderPrefix)
		}
		if inPlaceholder {
			continue
		}
		called := instruction.Reference()
		if instruction.IsFunctionCall() && strings.HasPrefix(called, placeholderPrefix) &&
			!slices.ContainsFunc(runtimes, func(r *loadedRuntime) bool { return r.entryPoint() == called }) {
			instruction = asm.Mov.Imm(asm.R0, 0).WithSource(instruction.Source())
		}
		linked = append(linked, instruction)
	}
	if err := associate(linked, l.maps); err != nil {
		return nil, err
	}
	for _, r := range runtimes {
		code, err := r.code()
		if err != nil {
			return nil, err
		}
		linked = append(linked, code...)
	}
	return linked, nil
}

func (r *loadedRuntime) entryPoint() string { return placeholderPrefix + strconv.Itoa(r.number) }

// code returns the runtime's instructions, with its functions under names that no other has.
func (r *loadedRuntime) code() (asm.Instructions, error) {
	spec, err := r.Object()
	if err != nil {
		return nil, err
	}
	own := func(name string) string { return r.entryPoint() + "." + name }
	code := spec.Programs[runtimeEntryPoint].Instructions
	for i, instruction := range code {
		if instruction.IsFunctionCall() {
			instruction = instruction.WithReference(own(instruction.Reference()))
		}
		if instruction.Symbol() != "" {
			instruction = instruction.WithSymbol(own(instruction.Symbol()))
		}
		code[i] = instruction
	}
	code[0] = code[0].WithSymbol(r.entryPoint())
	return code, associate(code, r.maps)
}

func associate(instructions asm.Instructions, maps map[string]*ebpf.Map) error {
	for i := range instructions {
		instruction := &instructions[i]
		if !instruction.IsLoadFromMap() {
			continue
		}
		m := maps[instruction.Reference()]
		if m == nil {
			return fmt.Errorf("no map is named %s", instruction.Reference())
		}
		if err := instruction.AssociateMap(m); err != nil {
			return err
		}
	}
	return nil
}

func (l *linker) Close() error {
	for _, program := range l.current {
		_ = program.Close()
	}
	return nil
}
