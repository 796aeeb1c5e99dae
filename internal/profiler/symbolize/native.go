package symbolize

import (
	"fmt"
	"strconv"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

// nativeNames are the sources for code that is not Go. They are opened at the
// first such address, so a Go program's symbols and DWARF are seldom read.
type nativeNames struct {
	opened bool
	// tables are in the order that they are asked.
	tables []symbolTable
	// The last symbol, which holds from start to end.
	symbol     string
	start, end uint64

	// described is the file with the DWARF, and reader is nil if that cannot be used.
	described *objfile.File
	units     *dwarf.Index
	reader    *dwarf.Reader
	// The last unit, which is nil if it could not be read.
	unit       *dwarf.Unit
	unitNumber int
}

type symbolTable struct {
	*symtab
	file *objfile.ELF
}

func (n *naming) openNative() {
	v := &n.native
	if v.opened {
		return
	}
	v.opened, v.described, v.unitNumber = true, n.file, -1
	// What remains of a Go program is its C code.
	v.tables = []symbolTable{n.symtabOf(n.file, "symbol table", n.golang.table.Covers)}
	if n.debug != nil && n.debugMatches() {
		v.described = n.debug
		v.tables = append(v.tables, n.symtabOf(n.debug, "debug symbol table", nil))
	} else if s := n.file.Section(".gnu_debugdata"); s != nil {
		mini, err := load(n, n.file, "MiniDebugInfo", func(reserve dwarf.Reserve) (symbolTable, int, error) {
			return readMiniDebugInfo(n.file.ELF, s, reserve)
		})
		if err == nil {
			v.tables = append(v.tables, mini)
		}
	}
	if v.described.HasDWARF() {
		n.openDWARF()
	}
}

func (n *naming) debugMatches() bool {
	if n.debug != n.file.Debug { // a download was checked when it came
		return true
	}
	_, err := load(n, n.file, fmt.Sprint("debug file ", n.debug.ID), func(dwarf.Reserve) (struct{}, int, error) {
		err := n.file.CheckDebug()
		if changed := n.debug.Verify(); changed != nil {
			err = changed
		}
		return struct{}{}, 0, err
	})
	return err == nil
}

func (n *naming) openDWARF() {
	v := &n.native
	var supplement dwarf.File
	if link, id := v.described.SupplementLink(); id != "" && v.described.Supplement == nil {
		n.note(objfile.Malformed("the supplementary debug file %q is missing", link))
		return
	} else if id != "" {
		if supplement = n.dwarfOf(v.described.Supplement); supplement.Index == nil {
			return
		}
	}
	if main := n.dwarfOf(v.described); main.Index != nil {
		v.units, v.reader = main.Index, dwarf.NewReader(main, supplement)
	}
}

func (n *naming) dwarfOf(file *objfile.File) dwarf.File {
	index, _ := load(n, file, "DWARF", func(reserve dwarf.Reserve) (*dwarf.Index, int, error) {
		index, err := dwarf.ReadIndex(file.ELF, reserve)
		if err != nil {
			return nil, 0, err
		}
		return index, index.Bytes(), nil
	})
	return dwarf.File{ELF: file.ELF, Index: index}
}

func (n *naming) framesAt(address uint64) []dwarf.Frame {
	v := &n.native
	if v.reader == nil {
		return nil
	}
	number, ok := v.units.UnitAt(address)
	if !ok {
		return nil
	}
	if number != v.unitNumber {
		v.unitNumber = number
		v.unit, _ = load(n, v.described, "DWARF unit "+strconv.Itoa(number), func(reserve dwarf.Reserve) (*dwarf.Unit, int, error) {
			unit, err := v.reader.ReadUnit(number, reserve)
			if err != nil {
				return nil, 0, err
			}
			return unit, unit.Bytes(), nil
		})
	}
	if v.unit == nil {
		return nil
	}
	frames, cut, err := v.reader.Frames(v.unit, address, MaxLines)
	if n.note(err); cut {
		n.note(errInnerCalls)
	}
	return frames
}

func (n *naming) symbolAt(address uint64) string {
	v := &n.native
	if v.symbol != "" && v.start <= address && address < v.end {
		return v.symbol
	}
	for _, t := range v.tables {
		var err error
		v.start = address
		v.symbol, v.end, err = t.lookup(t.file, address)
		if n.note(err); v.symbol != "" {
			break
		}
	}
	return v.symbol
}
