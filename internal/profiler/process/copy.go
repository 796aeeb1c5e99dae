package process

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// maxOrigins is how many files one mapping is compared with.
	maxOrigins = 3
	// maxSegmentGap is the widest hole that linkers leave between two segments of a file.
	maxSegmentGap = 4 << 20
)

// Copy says that a mapping may be text that was moved off its file, as is done to put it on huge pages.
// That is only a suspicion until the unwinder has compared the two. Forks share what it finds.
type Copy struct {
	// Origins are mappings of the files: those that it replaced or lies beside. One with no range is the process's executable.
	Origins []Mapping
	// Text is the part that has proved to be a copy, as a mapping of its file, or nil.
	Text *Mapping
	// NextCheck is the time before which it is not compared again.
	NextCheck uint64
}

func (c *Copy) bytes() int {
	if c == nil {
		return 0
	}
	const copyBytes = 48 + 96 // with its Text
	total := copyBytes
	for i := range c.Origins {
		total += bytesOf(&c.Origins[i])
	}
	return total
}

// Original returns the mapping of a file that this one has proved to be a copy of, or else itself.
func (m *Mapping) Original() *Mapping {
	if m.Copy != nil && m.Copy.Text != nil {
		return m.Copy.Text
	}
	return m
}

func (m *Mapping) origins() []Mapping {
	if m.Copy == nil {
		return nil
	}
	return m.Copy.Origins
}

func (m *Mapping) mayBeOf(path string) bool {
	return m.Source.Path == path || slices.ContainsFunc(m.origins(), func(origin Mapping) bool { return origin.Source.Path == path })
}

// suggest adds an origin to a mapping that is still being made.
func (m *Mapping) suggest(origin Mapping) {
	known := func(other Mapping) bool {
		return other.Source == origin.Source && other.Start-other.Offset == origin.Start-origin.Offset
	}
	sameFile := origin.Source.Inode == m.Source.Inode && origin.Source.Device == m.Source.Device
	if origin.Source.Inode == 0 || sameFile || m.Source.Path == "[vdso]" || len(m.origins()) == maxOrigins || slices.ContainsFunc(m.origins(), known) {
		return
	}
	origin.Copy = nil
	m.Copy = &Copy{Origins: append(slices.Clip(m.origins()), origin)}
}

// withOrigins returns a new mapping with the files whose place it takes.
func (s *space) withOrigins(m *Mapping) *Mapping {
	from := s.firstEndingAfter(m.Start)
	if from == len(s.mappings) || s.mappings[from].Start >= m.End {
		return m
	}
	placed := *m
	for _, old := range s.mappings[from:] {
		if old.Start >= m.End {
			break
		}
		placed.suggest(*old.Original())
		for _, origin := range old.origins() {
			placed.suggest(origin)
		}
	}
	return &placed
}

// neighbours finds origins in /proc/PID/maps, where moved text lies between the other segments of its file.
type neighbours struct {
	// These are the last two lines, and their mappings if they are executable.
	before, middle         []byte
	codeBefore, codeMiddle *Mapping
}

// see takes the next line, and gives origins to the one before it. It returns the bytes that they take.
func (n *neighbours) see(line []byte, code *Mapping) (added int) {
	m, own := n.codeMiddle, pathIn(n.middle)
	if m != nil && (own == nil || !bytes.Equal(own, pathIn(n.before)) && !bytes.Equal(own, pathIn(line))) {
		m.suggestLine(n.before)
		m.suggestLine(line)
		if n.codeBefore != nil && n.codeBefore.End == m.Start {
			for _, origin := range n.codeBefore.origins() {
				m.suggest(origin)
			}
		}
		added = m.Copy.bytes()
	}
	n.before, n.middle = n.middle, n.before
	n.middle = append(n.middle[:0], line...)
	n.codeBefore, n.codeMiddle = m, code
	return added
}

func (m *Mapping) suggestLine(line []byte) {
	if pathIn(line) == nil {
		return
	}
	beside, err := parseMapping(string(line))
	if err == nil && (m.Start-beside.End <= maxSegmentGap || beside.Start-m.End <= maxSegmentGap) {
		beside.Source.Path, beside.Time = strings.Clone(beside.Source.Path), m.Time
		m.suggest(*beside)
	}
}

// pathIn returns nil for a line that names no file.
func pathIn(line []byte) []byte {
	if i := bytes.IndexByte(line, '/'); i >= 0 {
		return line[i:]
	}
	return nil
}
