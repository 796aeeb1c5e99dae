package target

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Globs is a set of patterns on cgroup paths.
type Globs []string

// ParseGlobs checks patterns. The error starts with the index of the first bad one.
func ParseGlobs(patterns []string) (Globs, error) {
	globs := make(Globs, len(patterns))
	for i, pattern := range patterns {
		// systemd writes \x2d in cgroup names; nobody means that as an escaped x.
		glob := strings.ReplaceAll(strings.ReplaceAll(pattern, `\\x`, `\x`), `\x`, `\\x`)
		if strings.HasPrefix(glob, "**") {
			glob = "/" + glob
		}
		if !strings.HasPrefix(glob, "/") || !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("[%d]: %q is not a glob on a cgroup path: start with /, and use *, **, ?, [a-z] and {a,b}, as in /system.slice/**", i, pattern)
		}
		if strings.HasPrefix(glob+"/", "/sys/fs/cgroup/") {
			return nil, fmt.Errorf("[%d]: %q names the mount point: give the path inside the hierarchy, as in /system.slice/**", i, pattern)
		}
		// A trailing slash is how people write "and what is in it".
		if globs[i] = path.Clean(glob); strings.HasSuffix(glob, "/") && globs[i] != "/" && !strings.HasSuffix(globs[i], "/**") {
			globs[i] += "/**"
		}
	}
	return globs, nil
}

// Match reports whether any pattern matches the whole path.
func (g Globs) Match(cgroupPath string) bool {
	return slices.ContainsFunc(g, func(glob string) bool {
		if cgroupPath == "/" {
			// "/*" means the root's children, although * can match nothing.
			return glob == "/" || glob == "/**"
		}
		return doublestar.MatchUnvalidated(glob, cgroupPath)
	})
}

// Miscased maps each pattern that matches none of the paths, but would in another letter case, to such a path.
func (g Globs) Miscased(paths []string) map[string]string {
	found := map[string]string{}
	for _, glob := range g {
		if slices.ContainsFunc(paths, Globs{glob}.Match) {
			continue
		}
		lower := Globs{strings.ToLower(glob)}
		if i := slices.IndexFunc(paths, func(p string) bool { return lower.Match(strings.ToLower(p)) }); i >= 0 {
			found[glob] = paths[i]
		}
	}
	return found
}

// Filter selects cgroups. Exclude wins, and takes everything below a match with it.
type Filter struct {
	Include, Exclude Globs
}
