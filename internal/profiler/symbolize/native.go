package symbolize

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/symbolize/dwarf"
)

// nativeNames are the sources for code that is not Go. They are opened only
// for such addresses, so a Go program's symbols and DWARF are seldom read.
type nativeNames struct {
	wanted *addressSet
	// sources are in the order that they are asked.
	sources []symbolSource
	// The last symbol, which holds from start to end.
	symbol     string
	start, end uint64

	// described is the file with the DWARF, and reader is nil if that cannot be used.
	described *objfile.File
	units     *dwarf.Index
	reader    *dwarf.Reader
	// linesErr is set if the lines of the whole file are put off.
	linesErr error
	// The last unit, and its number.
	unit       *outcome[*dwarf.Unit]
	unitNumber int
}

// openNative prepares to name those of the addresses that are not Go. With lines false, it leaves DWARF unread.
func (n *naming) openNative(addresses []uint64, lines bool) {
	native := slices.DeleteFunc(slices.Clone(addresses), n.golang.table.Covers)
	if len(native) == 0 {
		return
	}
	slices.Sort(native)
	v := &n.native
	v.wanted = newAddressSet(native)
	v.described = n.file
	n.addSource(n.file, "symbol table", n.file.ELF)
	if n.debug != nil && n.debugMatches() {
		v.described = n.debug
		n.addSource(n.debug, "symbol table", n.debug.ELF)
	} else if s := n.file.Section(".gnu_debugdata"); s != nil {
		inner, err := load(n, &n.symbolTime, n.file, "MiniDebugInfo", func(reserve dwarf.Reserve) (*objfile.ELF, int, error) {
			return readMiniDebugInfo(n.file.ELF, s, reserve)
		})
		n.note(err)
		if err == nil {
			n.addSource(n.file, "MiniDebugInfo's table", inner)
		}
	}
	if !v.described.HasDWARF() {
		return
	}
	err := n.openDWARF(lines)
	if errors.Is(err, ErrPutOff) {
		v.linesErr = err
	} else {
		n.note(err)
	}
}

func (n *naming) addSource(owner *objfile.File, kind string, e *objfile.ELF) {
	table, err := openSymtab(e)
	n.note(err)
	if table != nil {
		n.native.sources = append(n.native.sources, symbolSource{owner: owner, kind: kind, table: table})
	}
}

func (n *naming) debugMatches() bool {
	if n.debug != n.file.Debug { // a download was checked when it came
		return true
	}
	_, err := load(n, nil, n.file, fmt.Sprint("debug file ", n.debug.ID), func(dwarf.Reserve) (struct{}, int, error) {
		err := n.file.CheckDebug()
		if changed := n.debug.Verify(); changed != nil {
			err = changed
		}
		return struct{}{}, 0, err
	})
	n.note(err)
	return err == nil
}

func (n *naming) openDWARF(inTime bool) (err error) {
	v := &n.native
	var supplement dwarf.File
	if link, id := v.described.SupplementLink(); id != "" {
		if v.described.Supplement == nil {
			return objfile.Malformed("the supplementary debug file %q is missing", link)
		}
		if supplement, err = n.dwarfOf(v.described.Supplement, inTime); err != nil {
			return err
		}
	}
	main, err := n.dwarfOf(v.described, inTime)
	if err != nil {
		return err
	}
	v.units = main.Index
	v.reader = dwarf.NewReader(main, supplement)
	return nil
}

func (n *naming) dwarfOf(file *objfile.File, inTime bool) (dwarf.File, error) {
	index, err := load(n, &n.lineTime, file, "DWARF", func(reserve dwarf.Reserve) (*dwarf.Index, int, error) {
		if !inTime {
			return nil, 0, errLate
		}
		index, err := dwarf.ReadIndex(file.ELF, reserve)
		if err != nil {
			return nil, 0, err
		}
		return index, index.Bytes(), nil
	})
	return dwarf.File{ELF: file.ELF, Index: index}, err
}

// framesAt returns what DWARF says of an address. Its only error is an ErrPutOff.
func (n *naming) framesAt(address uint64, inTime bool) ([]dwarf.Frame, error) {
	v := &n.native
	if v.reader == nil {
		return nil, v.linesErr
	}
	number, ok := v.units.UnitAt(address)
	if !ok {
		return nil, nil
	}
	if !inTime {
		return nil, errLate
	}
	if v.unit == nil || number != v.unitNumber {
		v.unit = n.loadUnit(number)
		v.unitNumber = number
	}
	if errors.Is(v.unit.err, ErrPutOff) {
		return nil, v.unit.err
	}
	if v.unit.err != nil {
		n.note(v.unit.err)
		return nil, nil
	}
	frames, cut, err := v.reader.Frames(v.unit.value, address, MaxLines)
	n.note(err)
	if cut {
		n.note(errInnerCalls)
	}
	return frames, nil
}

// loadUnit caches a unit only in spare room, since all of a file's units can be far larger than the index that finds them.
func (n *naming) loadUnit(number int) *outcome[*dwarf.Unit] {
	v := &n.native
	kind := "DWARF unit " + strconv.Itoa(number)
	key := keyOf(v.described, kind)
	if o, ok := n.cache.Get(n.tenant, key).(*outcome[*dwarf.Unit]); ok {
		return o
	}
	o := readWithin(n, &n.lineTime, v.described, kind, func(reserve dwarf.Reserve) (*dwarf.Unit, int, error) {
		unit, err := v.reader.ReadUnit(number, reserve)
		if err != nil {
			return nil, 0, err
		}
		return unit, unit.Bytes(), nil
	})
	if lasting(o.err) && (o.err != nil || n.hasSpareRoom(o.Bytes())) {
		n.cache.PutIndex(n.tenant, key, o)
	}
	return o
}

func (n *naming) symbolAt(address uint64) string {
	v := &n.native
	if v.symbol != "" && v.start <= address && address < v.end {
		return v.symbol
	}
	for i := range v.sources {
		source := &v.sources[i]
		if source.found == nil {
			source.found = n.search(source)
		}
		var err error
		v.start = address
		v.symbol, v.end, err = source.found.lookup(address)
		n.note(err)
		if v.symbol != "" {
			break
		}
	}
	return v.symbol
}
