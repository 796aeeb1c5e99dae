package process

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/perf"
)

// errTooLong is for a list of mappings that was left unread at a limit.
var errTooLong = errors.New("too many mappings")

// parseMaps returns the executable mappings of a /proc/PID/maps file, if they fit
// in limit bytes and the file has no more than mostLines.
func parseMaps(r io.Reader, time uint64, limit, mostLines int) ([]*Mapping, error) {
	var list space
	var around neighbours
	lines := bufio.NewScanner(r)
	for number := 1; lines.Scan(); number++ {
		if number > mostLines {
			return nil, fmt.Errorf("%w: more than %d", errTooLong, mostLines)
		}
		_, permissions, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		if len(permissions) < 3 || permissions[2] != 'x' {
			list.bytes += around.see(lines.Bytes(), nil)
			continue
		}
		m, err := parseMapping(lines.Text())
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		if list.bytes >= limit {
			return nil, fmt.Errorf("%w: the executable ones take more than %d bytes", errTooLong, limit)
		}
		m.Source.Path = strings.Clone(m.Source.Path) // or it would hold the whole line
		// The file is not read atomically, so its lines may overlap.
		m.Time = time
		list.insert(m)
		list.bytes += around.see(lines.Bytes(), m)
	}
	around.see(nil, nil)
	return list.mappings, lines.Err()
}

// parseMapping reads "start-end rwxp offset major:minor inode   path".
func parseMapping(line string) (*Mapping, error) {
	var problem error
	number := func(separator string, base, bits int) uint64 {
		var field string
		field, line, _ = strings.Cut(line, separator)
		n, err := strconv.ParseUint(field, base, bits)
		problem = errors.Join(problem, err)
		return n
	}
	m := &Mapping{Start: number("-", 16, 64), End: number(" ", 16, 64)}
	_, line, _ = strings.Cut(line, " ")
	m.Offset = number(" ", 16, 64)
	m.Source.Device = perf.Device(uint32(number(":", 16, 32)), uint32(number(" ", 16, 32)))
	m.Source.Inode = number(" ", 10, 64)
	m.Source.Path = objfile.TrimDeleted(strings.ReplaceAll(strings.TrimLeft(line, " "), `\012`, "\n"))
	if problem == nil && m.End <= m.Start {
		problem = errors.New("empty range")
	}
	return m, problem
}
