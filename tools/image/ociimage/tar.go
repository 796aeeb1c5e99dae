package ociimage

import (
	"archive/tar"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// File belongs to root, as do the directories above it.
type File struct {
	Path string
	Mode int64
	Data []byte
}

// writeTar sorts the files and gives them no times, so that only their content matters.
func writeTar(w io.Writer, files []File) error {
	entries := map[string]File{}
	for _, f := range files {
		name := strings.TrimPrefix(path.Clean(f.Path), "/")
		entries[name] = f
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			entries[dir+"/"] = File{Mode: 0o755}
		}
	}
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		f := entries[name]
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: f.Mode, Size: int64(len(f.Data))}); err != nil {
			return err
		}
		if _, err := archive.Write(f.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}
