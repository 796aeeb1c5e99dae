package main

import (
	"regexp"
	"runtime/debug"
)

// version is the release's own only at its tag. Any other build that knows its commit says which.
func version(release string) string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	return versionOf(release, info.Main.Version)
}

// versionOf takes the module's version as the go command stamps it.
func versionOf(release, module string) string {
	parts := regexp.MustCompile(`^v.*?(?:\d{14}-([0-9a-f]{12}))?(\+dirty)?$`).FindStringSubmatch(module)
	switch {
	case parts == nil || parts[1]+parts[2] == "":
		return release
	case parts[1] == "":
		return release + "+dirty"
	case parts[2] == "":
		return release + "+" + parts[1]
	}
	return release + "+" + parts[1] + ".dirty"
}
