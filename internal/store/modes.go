package store

import (
	"io/fs"
	"os"
	"path/filepath"
)

// The store holds every tenant's names and labels, so a new one is its owner's alone.
const (
	privateFile      = 0o600
	privateDirectory = 0o700
)

// makeDirectory also closes an empty directory to others, since a kubelet or an installer makes it open to all.
func makeDirectory(dir string) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755); err != nil {
		return err
	}
	if entries, err := os.ReadDir(dir); err == nil && len(entries) == 0 {
		_ = os.Chmod(dir, privateDirectory) // It may be another user's. The files are private whatever it is.
	}
	return os.MkdirAll(dir, privateDirectory)
}

// fileMode lets those read a new file who may read the version file. So a store that its owner has shared stays shared.
func (s *Store) fileMode() fs.FileMode {
	info, err := os.Stat(filepath.Join(s.dir, versionFile))
	if err != nil {
		return privateFile
	}
	return privateFile | info.Mode()&0o044
}

func (s *Store) directoryMode() fs.FileMode {
	mode := s.fileMode()
	return mode | mode&0o444>>2
}
