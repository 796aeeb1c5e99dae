//go:build !linux

package objfile

import "errors"

// ErrNotFound means that no way to a mapped file is left.
var ErrNotFound = errors.New("profiled files can be found only on Linux")

// OpenProfiled finds nothing on this system.
func OpenProfiled(string, []uint32, string, BuildIDs) (*File, error) { return nil, ErrNotFound }
