package cfi

import (
	"cmp"
	"debug/elf"
	"errors"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

// Index finds a file's functions. It is safe for concurrent use.
type Index struct {
	sources []source
}

// source is a section with a sorted list of its functions: the header's table
// in the file, or else one made by reading the section through.
type source struct {
	section section
	listed  []listing
	table   table
}

type listing struct{ start, entry uint64 }

// NewIndex reads the least that it can. limit bounds a section that has to be
// read whole. With an error, the Index still has whatever could be read.
func NewIndex(e *objfile.ELF, limit uint64) (*Index, error) {
	x := &Index{}
	s, found, err := fromHeader(e)
	var names [][]string
	if found {
		x.sources = append(x.sources, s)
	} else {
		names = append(names, []string{".eh_frame"})
	}
	for _, alternatives := range append(names, []string{".debug_frame", ".zdebug_frame"}) {
		if header := e.Section(alternatives...); header != nil {
			s, listErr := fromSection(e, header, limit)
			x.sources, err = append(x.sources, s), errors.Join(err, listErr)
		}
	}
	return x, err
}

// Bytes is the memory that the index holds.
func (x *Index) Bytes() (total int) {
	for _, s := range x.sources {
		total += 256 + usualEntry + 16*cap(s.listed) + 8*cap(s.table.marks) + cap(s.section.data)
	}
	return total
}

// fromHeader uses .eh_frame_hdr, which needs no section headers.
func fromHeader(e *objfile.ELF) (s source, found bool, err error) {
	const relativeInt32Pairs = 0x3b
	i := slices.IndexFunc(e.Segments, func(s objfile.Segment) bool { return s.Type == elf.PT_GNU_EH_FRAME })
	if i < 0 {
		return s, false, nil
	}
	header := e.Segments[i]
	data, err := e.Bytes(header.Offset, min(header.Size, 24), 24)
	c := cursor{data: data, address: header.Address}
	version, framesEncoding, countEncoding, tableEncoding := c.byte(), c.byte(), c.byte(), c.byte()
	if err != nil || version != 1 || tableEncoding != relativeInt32Pairs {
		return s, false, err
	}
	s.section.address, s.table.count = c.pointer(framesEncoding), c.pointer(countEncoding)
	s.table.base, s.table.offset = header.Address, header.Offset+c.address-header.Address
	offset, loaded := e.OffsetOf(s.section.address)
	if c.failed || !loaded || offset > e.Size || s.table.count > header.Size/8 || !e.Holds(s.table.offset, 8*s.table.count) {
		return s, false, objfile.Malformed(".eh_frame_hdr is false")
	}
	s.section.offset, s.section.size, s.table.section = offset, e.Size-offset, s.section.address
	s.section.lastCIE = new(atomic.Pointer[placedCIE])
	err = s.table.mark(e)
	return s, err == nil, err
}

func fromSection(e *objfile.ELF, header *objfile.Section, limit uint64) (source, error) {
	const maxCIEs = 4096
	data, err := e.Contents(header, limit)
	s := source{section: section{offset: header.Offset, size: uint64(len(data)), address: header.Address, data: data, debug: header.Name != ".eh_frame"}}
	cies := map[uint64]cie{}
	for at := uint64(0); at < s.section.size && err == nil; {
		var found entry
		if found, err = s.section.entryAt(e, at); err != nil || found.next == 0 {
			break
		}
		if !found.isCIE {
			common, known := cies[found.cie]
			if !known {
				if common, err = s.section.cieAt(e, found.cie); err != nil {
					break
				}
				if len(cies) >= maxCIEs {
					clear(cies)
				}
				cies[found.cie] = common
			}
			// A linker leaves the entries of discarded functions at address zero.
			if f, err := parseFunction(found.body, common); err == nil && f.Start != 0 && f.End > f.Start {
				s.listed = append(s.listed, listing{f.Start, at})
			}
		}
		at = found.next
	}
	slices.SortFunc(s.listed, func(a, b listing) int { return cmp.Compare(a.start, b.start) })
	s.listed = slices.Clone(s.listed)
	if !header.Compressed() {
		s.section.data = nil // the file has it
	}
	return s, err
}

// Find returns the function around an address, if there is one.
func (x *Index) Find(e *objfile.ELF, address uint64) (_ Function, covered bool, _ error) {
	for i := range x.sources {
		s := &x.sources[i]
		before, err := s.search(e, address)
		if err != nil {
			return Function{}, false, err
		}
		if before == nil {
			continue
		}
		f, err := s.section.functionAt(e, before.entry)
		if err == nil && f.Start > address {
			err = objfile.Malformed("the table of unwind entries is false at %#x", address)
		}
		if err != nil || address < f.End {
			return f, err == nil, err
		}
	}
	return Function{}, false, nil
}

// search returns the last function that starts by an address, or nil.
func (s *source) search(e *objfile.ELF, address uint64) (*listing, error) {
	if s.table.count > 0 {
		return s.table.search(e, address)
	}
	after := sort.Search(len(s.listed), func(i int) bool { return s.listed[i].start > address })
	if after == 0 {
		return nil, nil
	}
	return &s.listed[after-1], nil
}
