//go:build linux && (amd64 || arm64)

package distribution

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const typedConfig = `receivers:
  perf:
    root_path: /host
    cgroups: {version: auto, include: [/system.slice]}
    samplers: [{event: cpu-clock}]
  pprof_scrape:
    targets: [{endpoint: "http://localhost:6060", profiles: [cpu]}]
  mesos:
    agents: ["http://localhost:5051"]
processors:
  cumulative_merge: {initial_value: drop}
exporters:
  pprof: {directory: /var/profiles}
  pyroscope: {endpoint: "http://localhost:4040"}
  parca: {endpoint: "http://localhost:7070"}
  debug:
service:
  pipelines:
    profiles: {receivers: [perf, pprof_scrape], processors: [cumulative_merge], exporters: [pprof, pyroscope, parca]}
    metrics: {receivers: [mesos], exporters: [debug]}
`

func TestAConfigurationAsPeopleTypeItWorksOrTheCauseIsNamed(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(typedConfig) }
	for _, c := range []struct{ name, text, cause string }{
		{"a byte order mark", "\ufeff" + typedConfig, ""},
		{"CRLF", with("\n", "\r\n"), ""},
		{"values in capitals", with("auto", "Auto", "cpu-clock", "CPU-Clock", "[cpu]", "[CPU]", "http://localhost", "HTTP://LOCALHOST"), ""},
		{"a choice in capitals", with("drop", "Drop"), `initial_value: "Drop" is not drop, keep or auto`},
		{"a key in capitals", with("root_path", "Root_Path"), `unknown key "Root_Path": the keys are collection_interval, root_path`},
		{"a section in capitals", with("exporters:\n", "Exporters:\n"), "invalid keys: Exporters"},
		{"a component in capitals", with("  perf:", "  Perf:"), `unknown type: "Perf"`},
		{"trailing slashes", with("/host", "/host/", ".slice", ".slice/", "/profiles", "/profiles/", `0"`, `0/"`, `1"`, `1/"`), ""},
		{"spaces around values", with(`"http`, `" http`, `0"`, `0 "`, `1"`, `1 "`, "/host", `" /host"`, "/system.slice", `" /system.slice "`), ""},
		{"backends with no scheme", with("http://localhost:4040", "localhost:4040", "http://localhost:7070", "localhost:7070"), ""},
		{"a target with no scheme", with("http://localhost:6060", "localhost:6060"), "targets[0]::endpoint: not an http or https URL"},
		{"an agent with no scheme", with("http://localhost:5051", "localhost:5051"), "agents[0]: not an http or https URL"},
		{"a home directory", with("/var/", "~/"), `directory: the ~ in "~/profiles" is not expanded`},
		{"tabs", with("\n  ", "\n\t"), "config.yaml:2: this line is indented with a tab"},
		{"no-break spaces that indent", with("\n  ", "\n\u00a0\u00a0"), "config.yaml:2: this line has a no-break space"},
		{"a no-break space after a key", with("root_path: ", "root_path:\u00a0"), "config.yaml:3: this line has a no-break space"},
		{"a no-break space in a comment", "# a:\u00a0b\n" + typedConfig, ""},
		{"a Markdown fence", "```yaml\n" + typedConfig + "```\n", "config.yaml:1: this line is a Markdown fence"},
	} {
		t.Run(c.name, func(t *testing.T) {
			require.NotEqual(t, typedConfig, c.text)
			file := filepath.Join(t.TempDir(), "config.yaml")
			require.NoError(t, os.WriteFile(file, []byte(c.text), 0o600))
			if c.cause != "" {
				assert.Contains(t, fail(t, exec.Command(binary(t), "validate", "--config", file)), c.cause)
				return
			}
			out, err := exec.Command(binary(t), "validate", "--config", file).CombinedOutput()
			assert.NoError(t, err)
			assert.Empty(t, string(out))
		})
	}
}
