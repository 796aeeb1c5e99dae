package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
)

// installedTools returns a digest that changes when a program or package is installed or removed, or the user changes.
// testbed.Lacks reads it, which ties a cached skip to it.
func installedTools() string {
	digest := sha256.New()
	fmt.Fprintln(digest, os.Geteuid())
	for _, path := range append(filepath.SplitList(os.Getenv("PATH")), "/var/lib/dpkg/status", "/usr/include", "/usr/lib/debug") {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(digest, path, info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
