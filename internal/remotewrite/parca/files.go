package parca

import (
	"cmp"
	"encoding/hex"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pprofile"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile"
	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

const (
	// maxPIDs is how many of the processes that ran a file are tried as ways to it.
	maxPIDs = 4
	// maxFileText bounds a file's path and ids together.
	maxFileText = 4096 + 1024
)

// BuildID returns a build id in hexadecimal. Parca makes a path of it, and
// Go's, which a tenant chooses, may have slashes and dots.
func BuildID(id string) string {
	if strings.Trim(id, "0123456789abcdefABCDEF") == "" {
		return id
	}
	return hex.EncodeToString([]byte(id))
}

// profiledFile is a file as a profile describes it.
type profiledFile struct {
	path string
	ids  objfile.BuildIDs
	pids []uint32
}

// buildID is that of the file's mappings, as they are sent, with Parca's number for its type.
func (f *profiledFile) buildID() (id string, kind uint64) {
	const gnu, hash, golang = 1, 2, 3
	switch {
	case f.ids.GNU != "":
		kind = gnu
	case f.ids.Go != "":
		kind = golang
	default:
		kind = hash
	}
	return BuildID(cmp.Or(f.ids.GNU, f.ids.Go, f.ids.HeadTailLength)), kind
}

// profiledFiles returns the wanted files in a message's stacks. It passes over those
// with no hash of their content or no process: nothing could show that they were profiled.
func profiledFiles(pd pprofile.Profiles, wanted func(objfile.BuildIDs) bool) []*profiledFile {
	tables := otlpprofile.Tables{ProfilesDictionary: pd.Dictionary()}
	var files []*profiledFile
	byMapping := map[int32]*profiledFile{}
	for i, m := range tables.MappingTable().All() {
		f := &profiledFile{path: tables.Text(m.FilenameStrindex()), ids: objfile.BuildIDs{
			GNU:            tables.AttributeText(m.AttributeIndices(), string(semconv.ProcessExecutableBuildIDGNUKey)),
			Go:             tables.AttributeText(m.AttributeIndices(), string(semconv.ProcessExecutableBuildIDGoKey)),
			HeadTailLength: tables.AttributeText(m.AttributeIndices(), string(semconv.ProcessExecutableBuildIDHtlhashKey)),
		}}
		text := len(f.path) + len(f.ids.GNU) + len(f.ids.Go) + len(f.ids.HeadTailLength)
		if strings.HasPrefix(f.path, "/") && f.ids.HeadTailLength != "" && text <= maxFileText && wanted(f.ids) {
			files, byMapping[int32(i)] = append(files, f), f
		}
	}
	if len(files) == 0 {
		return nil
	}
	for p := range otlpprofile.All(pd) {
		for _, s := range p.Samples().All() {
			pid := pidOf(tables, s)
			if pid == 0 {
				continue
			}
			for _, location := range tables.Stack(s.StackIndex()).All() {
				if f := byMapping[tables.Location(location).MappingIndex()]; f != nil && len(f.pids) < maxPIDs && !slices.Contains(f.pids, pid) {
					f.pids = append(f.pids, pid)
				}
			}
		}
	}
	return slices.DeleteFunc(files, func(f *profiledFile) bool { return len(f.pids) == 0 })
}

func pidOf(tables otlpprofile.Tables, s pprofile.Sample) uint32 {
	for _, i := range s.AttributeIndices().All() {
		if tables.AttributeKey(i) == string(semconv.ProcessPIDKey) {
			return uint32(tables.AttributeTable().At(int(i)).Value().Int())
		}
	}
	return 0
}
