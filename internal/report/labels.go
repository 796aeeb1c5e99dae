package report

import (
	"regexp"
	"strings"
)

// ownPrefix marks a program's label that could pass for one of ours.
const ownPrefix = "go.label."

// reserved covers the keys that say whose a sample is, also as backends spell them, with underscores.
var reserved = regexp.MustCompile(`^(__|(aws|cgroup|container|go\.label|host|k8s|mesos|nomad|off.cpu|pprof|process|profile|service|systemd|thread)[^a-zA-Z0-9])`)

// labelKey keeps a program from charging its work to another, since in a query a sample's attribute wins over its target's.
func labelKey(key string, ofTarget map[string]string) string {
	if reserved.MatchString(key) || ofTarget[key] != "" || ofTarget[strings.ReplaceAll(key, "_", ".")] != "" {
		return ownPrefix + key
	}
	return key
}
