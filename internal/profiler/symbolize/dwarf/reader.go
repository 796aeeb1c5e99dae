package dwarf

import (
	"fmt"
	"path"
	"slices"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// maxReferences limits the chain from an entry to the one with its name, which could be a loop.
	maxReferences = 8
	// maxRemembered limits the names and the paths that a Reader holds, and maxHeaders its headers of other units.
	maxRemembered = 256
	maxHeaders    = 16
	// maxHeaderBytes limits the abbreviations that are read for one address.
	maxHeaderBytes = 512 << 10
)

// File is an open file with its index.
type File struct {
	ELF   *objfile.ELF
	Index *Index
}

// Frame is a place in a function. What is not known is zero.
type Frame struct {
	// Function is the linkage name where there is one.
	Function string
	File     string
	Line     uint32
}

// Reader reads one file for as long as that is open. Not safe for concurrent use.
type Reader struct {
	work
	main, supplement *source

	// These spare reading again for neighbouring addresses.
	unit    *Unit
	names   map[int32]string
	paths   map[uint32]string
	headers map[value]*header
}

// source is a File with a cursor on each section.
type source struct {
	*work
	units   []uint64
	cursors [sectionCount]cursor
}

func newSource(w *work, f File) *source {
	s := &source{work: w, units: f.Index.units}
	for id := range sectionCount {
		s.cursors[id] = cursor{work: w, file: f.ELF, section: &f.Index.sections[id], id: id}
	}
	return s
}

// NewReader returns a Reader of a file. The supplement is the zero File unless dwz has made one.
func NewReader(file, supplement File) *Reader {
	r := &Reader{names: map[int32]string{}, paths: map[uint32]string{}, headers: map[value]*header{}}
	r.main = newSource(&r.work, file)
	if supplement.Index != nil {
		r.supplement = newSource(&r.work, supplement)
	}
	return r
}

// Frames returns the calls at an address in a unit, from the innermost to the
// function that they were inlined into. Past limit frames, inner ones are left out.
func (r *Reader) Frames(u *Unit, address uint64, limit int) (frames []Frame, cut bool, err error) {
	r.start(reserveHeaders)
	if u != r.unit || len(r.names)+len(r.paths) > maxRemembered {
		r.forget(u)
	}
	place, placed := u.rowAt(address)
	innermost, depth := u.scopeAt(address), 0
	for i := innermost; i != none; i = u.scopes[i].parent {
		depth++
	}
	frames = make([]Frame, 0, min(depth, limit))
	for i, left := innermost, depth; left > 0; i, left = u.scopes[i].parent, left-1 {
		if left <= limit {
			frames = append(frames, Frame{Function: r.name(i)})
			if f := &frames[len(frames)-1]; placed {
				f.File, f.Line = r.path(place.file), place.line
			}
		}
		place, placed = row{file: u.scopes[i].callFile, line: u.scopes[i].callLine}, true
	}
	if depth == 0 && placed {
		frames = append(frames, Frame{File: r.path(place.file), Line: place.line})
	}
	if r.err != nil {
		r.forget(nil)
		clear(r.headers)
		return nil, false, r.err
	}
	return frames, depth > limit, nil
}

func reserveHeaders(bytes int) error {
	if bytes > maxHeaderBytes {
		return fmt.Errorf("%w: over %d bytes of DWARF abbreviations", objfile.ErrTooLarge, maxHeaderBytes)
	}
	return nil
}

func (r *Reader) forget(next *Unit) {
	r.unit = next
	clear(r.names)
	clear(r.paths)
}

// name follows a scope's entry to its origin and that to its declaration, until one has a linkage name.
func (r *Reader) name(scope int32) string {
	name, known := r.names[scope]
	if known {
		return name
	}
	var e entry
	s, h, at := r.main, &r.unit.header, r.unit.scopes[scope].entry
	for range maxReferences {
		s.cursors[secInfo].seek(at)
		if s.readEntry(h, &e); e.values[atLinkageName].class != absent {
			name = r.text(s, h, e.values[atLinkageName])
			break
		}
		if name == "" {
			name = r.text(s, h, e.values[atName])
		}
		origin := e.values[atOrigin]
		if origin.class != reference {
			break
		}
		at = origin.n
		if origin.supplementary || at < h.offset || at >= h.end {
			s = r.sourceOf(s, origin)
			h = r.headerAround(s, at)
			if r.err != nil {
				break
			}
		}
	}
	r.names[scope] = name
	return name
}

func (r *Reader) sourceOf(s *source, v value) *source {
	if !v.supplementary {
		return s
	} else if r.supplement == nil {
		r.malformed("its supplementary file is missing")
		return s
	}
	return r.supplement
}

func (r *Reader) headerAround(s *source, offset uint64) *header {
	after, _ := slices.BinarySearch(s.units, offset)
	if after == 0 {
		r.malformed("a reference to %#x is in no unit", offset)
		return nil
	}
	key := value{n: s.units[after-1], supplementary: s != r.main}
	if r.headers[key] == nil {
		if len(r.headers) >= maxHeaders {
			clear(r.headers)
		}
		r.headers[key] = &header{}
		s.readHeader(r.headers[key], key.n, false)
	}
	return r.headers[key]
}

func (r *Reader) text(s *source, h *header, v value) string {
	switch v.class {
	case text:
		return r.sourceOf(s, v).cursors[v.section].seek(v.n).string()
	case textIndex:
		offset := s.cursors[secStrOffsets].seek(h.root.values[atStrOffsetsBase].n + v.n*uint64(h.offsetSize)).uint(h.offsetSize)
		return s.cursors[secStr].seek(offset).string()
	}
	return ""
}

// path puts a file in its directory, and that in the first one, where the compiler ran.
func (r *Reader) path(file uint32) string {
	u := r.unit
	name, known := r.paths[file]
	if known || uint64(file) >= uint64(len(u.files)) {
		return name
	}
	name = r.text(r.main, &u.header, u.files[file].name)
	for _, i := range slices.Compact([]uint64{u.files[file].directory, 0}) {
		if name != "" && !path.IsAbs(name) && i < uint64(len(u.directories)) {
			name = path.Join(r.text(r.main, &u.header, u.directories[i].name), name)
		}
	}
	r.paths[file] = name
	return name
}
