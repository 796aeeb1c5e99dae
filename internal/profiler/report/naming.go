package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/aggregate"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize"
)

// The values of profile.frame.type.
const (
	frameNative = "native"
	frameGo     = "go"
	frameKernel = "kernel"
)

const (
	unknownKernelCode = "[kernel]"
	// unknownExtent is the limit of a mapping that is not one ELF segment. It is
	// fixed, so that the mappings of different intervals merge.
	unknownExtent = 1 << 48
)

// namedFrame is a frame as it is exported. Its address is the file's own
// virtual address, so it is the same in every process and reveals no layout.
type namedFrame struct {
	mapping   *mapping
	address   uint64
	frameType string
	// function is the name of a frame that has no lines.
	function string
	lines    []symbolize.Line
}

type mapping struct {
	file                 string
	start, limit, offset uint64
	ids                  objfile.BuildIDs
}

// FileError says why some frames in a file have no names, or less than the file holds.
type FileError struct {
	Path string
	Err  error
}

func (e *FileError) Error() string { return fmt.Sprintf("no names for %q: %v", e.Path, e.Err) }
func (e *FileError) Unwrap() error { return e.Err }

// naming holds a table's frames and its modules' errors, under the table's indices.
type naming struct {
	frames []namedFrame
	errors []*FileError
}

func (r *Reporter) name(table *aggregate.Table) naming {
	n := naming{frames: make([]namedFrame, len(table.Frames.Items)), errors: make([]*FileError, len(table.Modules.Items))}
	byModule := make([][]int, len(table.Modules.Items))
	for i, frame := range table.Frames.Items {
		byModule[frame.Module] = append(byModule[frame.Module], i)
	}
	for m, indices := range byModule {
		slices.SortFunc(indices, func(a, b int) int { return cmp.Compare(table.Frames.Items[a].Address, table.Frames.Items[b].Address) })
		frames := make([]*namedFrame, len(indices))
		for i, index := range indices {
			frames[i] = &n.frames[index]
			frames[i].address = table.Frames.Items[index].Address
		}
		module := table.Modules.Items[m]
		if err := cmp.Or(table.Unopened[uint32(m)], r.nameModule(module, frames)); err != nil {
			n.errors[m] = &FileError{Path: module.Name, Err: err}
		}
	}
	return n
}

func (r *Reporter) nameModule(module aggregate.Module, frames []*namedFrame) error {
	if len(frames) == 0 {
		return nil
	}
	whole := &mapping{file: module.Name, limit: unknownExtent}
	switch module.Kind {
	case aggregate.Interpreted:
		nameInterpreted(module.Function, whole, frames)
	case aggregate.UserFile:
		return r.nameFile(module.File, whole, frames)
	case aggregate.Kernel:
		r.nameKernel(frames)
	case aggregate.KernelProgram:
		whole.file = symbolize.KernelBPF
		for _, f := range frames {
			f.mapping, f.function, f.frameType = whole, module.Name, frameKernel
		}
	case aggregate.UserOther:
		*frames[0] = namedFrame{mapping: whole, function: module.Name, frameType: frameNative}
	}
	return nil
}

func nameInterpreted(f *aggregate.Function, whole *mapping, frames []*namedFrame) {
	whole.file = "[" + f.FrameType + "]"
	function := &symbolize.Function{Name: f.Name, File: f.File, StartLine: uint32(f.StartLine)}
	for _, frame := range frames {
		*frame = namedFrame{mapping: whole, frameType: f.FrameType, lines: []symbolize.Line{{Function: function, Number: uint32(frame.address)}}}
	}
}

// nameFile turns file offsets into virtual addresses. One outside the file's
// code segments, or in a file that could not be read, stays an offset into whole.
func (r *Reporter) nameFile(file *objfile.File, whole *mapping, frames []*namedFrame) (err error) {
	var inCode []*namedFrame
	segments := map[*objfile.Segment]*mapping{}
	for _, f := range frames {
		f.mapping, f.frameType = whole, frameNative
		if file == nil {
			continue
		}
		whole.ids = file.BuildIDs
		if s := file.CodeAt(f.address); s != nil {
			if segments[s] == nil {
				segments[s] = &mapping{file: whole.file, start: s.Address, limit: s.Address + s.Size, offset: s.Offset, ids: file.BuildIDs}
			}
			f.mapping, f.address = segments[s], f.address-s.Offset+s.Address
			inCode = append(inCode, f)
		}
	}
	if len(inCode) > 0 {
		var symbols []symbolize.Symbol
		symbols, err = r.Symbolizer.File(file, addressesOf(inCode))
		for i, f := range inCode {
			if f.lines = symbols[i].Lines; symbols[i].Go {
				f.frameType = frameGo
			}
		}
	}
	for _, f := range frames {
		if len(f.lines) == 0 {
			f.function = fmt.Sprintf("%s+%#x", path.Base(whole.file), f.address)
		}
	}
	return err
}

func (r *Reporter) nameKernel(frames []*namedFrame) {
	// Whoever starts the Reporter has warned once if the kernel's symbols cannot be read.
	symbols, _ := r.Symbolizer.Kernel(addressesOf(frames))
	mappings := map[string]*mapping{symbolize.KernelImage: {file: symbolize.KernelImage, limit: unknownExtent, ids: r.KernelIDs}}
	for i, symbol := range symbols {
		m := mappings[symbol.Module]
		if m == nil {
			m = &mapping{file: symbol.Module, limit: unknownExtent}
			mappings[symbol.Module] = m
		}
		*frames[i] = namedFrame{mapping: m, address: symbol.Offset, function: cmp.Or(symbol.Name, unknownKernelCode), frameType: frameKernel}
	}
}

func addressesOf(frames []*namedFrame) []uint64 {
	addresses := make([]uint64, len(frames))
	for i, f := range frames {
		addresses[i] = f.address
	}
	return addresses
}
