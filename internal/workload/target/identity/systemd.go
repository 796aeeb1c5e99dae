package identity

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

var unitEscape = regexp.MustCompile(`\\x[0-9a-fA-F]{2}`)

// hasUnitSuffix is true for the unit types that run processes. A slice only groups them.
func hasUnitSuffix(segment string) bool {
	switch path.Ext(segment) {
	case ".service", ".scope", ".socket", ".mount", ".swap":
		return true
	}
	return false
}

func systemdUnit(_ []string, segment string) (match, bool) {
	if !hasUnitSuffix(segment) {
		return match{}, false
	}
	// systemd adds an underscore where a unit's name could pass for a controller's file.
	unit := strings.TrimPrefix(segment, "_")
	// Instances of a template are one service.
	name, _, _ := strings.Cut(strings.TrimSuffix(unit, path.Ext(unit)), "@")
	if name == "" {
		return match{}, false
	}
	name = unitEscape.ReplaceAllStringFunc(name, func(escape string) string {
		b, _ := strconv.ParseUint(escape[2:], 16, 8)
		return string([]byte{byte(b)})
	})
	return match{service: name, attributes: map[string]string{SystemdUnit: unit}, weight: unitWeight, inherits: true}, true
}
