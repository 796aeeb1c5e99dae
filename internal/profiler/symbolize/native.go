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
	wanted []uint64
	// sources are in the order that they are asked.
	sources []*search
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

// openNative prepares to name those of the addresses that are not Go.
func (n *naming) openNative(addresses []uint64) {
	native := slices.DeleteFunc(slices.Clone(addresses), n.golang.table.Covers)
	if len(native) == 0 && len(n.searches) == 0 {
		return
	}
	slices.Sort(native)
	v := &n.native
	v.wanted = native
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
	if len(native) == 0 || !v.described.HasDWARF() {
		return
	}
	err := n.openDWARF()
	if errors.Is(err, ErrPutOff) {
		v.linesErr = err
	} else {
		n.note(err)
	}
}

func (n *naming) addSource(owner *objfile.File, kind string, e *objfile.ELF) {
	table, err := openSymtab(e)
	n.note(err)
	if table == nil {
		return
	}
	key := keyOf(owner, kind)
	s := n.searches[key]
	if s == nil {
		s = &search{key: key}
		n.searches[key] = s
	}
	// A download is opened anew for each round.
	s.owner = owner
	s.table = table
	n.native.sources = append(n.native.sources, s)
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

func (n *naming) openDWARF() (err error) {
	v := &n.native
	var supplement dwarf.File
	if link, id := v.described.SupplementLink(); id != "" {
		if v.described.Supplement == nil {
			return objfile.Malformed("the supplementary debug file %q is missing", link)
		}
		if supplement, err = n.dwarfOf(v.described.Supplement); err != nil {
			return err
		}
	}
	main, err := n.dwarfOf(v.described)
	if err != nil {
		return err
	}
	v.units = main.Index
	v.reader = dwarf.NewReader(main, supplement)
	return nil
}

func (n *naming) dwarfOf(file *objfile.File) (dwarf.File, error) {
	const kind = "DWARF"
	if !n.second && n.get(keyOf(file, kind)) == nil {
		return dwarf.File{}, n.deferLines()
	}
	index, err := load(n, &n.lineTime, file, kind, func(reserve dwarf.Reserve) (*dwarf.Index, int, error) {
		index, err := dwarf.ReadIndex(file.ELF, reserve)
		if err != nil {
			return nil, 0, err
		}
		return index, index.Bytes(), nil
	})
	return dwarf.File{ELF: file.ELF, Index: index}, err
}

// deferLines leaves DWARF that is not cached to the second round, if the tenant can afford that.
func (n *naming) deferLines() error {
	if n.lineTime.Exhausted(n.tenant) {
		return errNoTime
	}
	n.deferred = true
	return errNotYet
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
	if !n.second {
		return &outcome[*dwarf.Unit]{err: n.deferLines()}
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
	for _, source := range v.sources {
		if !source.done {
			n.run(source)
		}
		var err error
		v.start = address
		v.symbol, v.end, err = source.lookup(address)
		n.note(err)
		if v.symbol != "" {
			break
		}
	}
	return v.symbol
}
