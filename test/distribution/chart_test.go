//go:build linux && (amd64 || arm64)

package distribution

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func helmTemplate(t *testing.T, values string) (string, error) {
	testbed.Run(t, "helm", "version")
	out, err := exec.Command("helm", "template", "../../deploy/helm/otelcol-perf", "--kube-version=1.30.0", "--show-only=templates/configmap.yaml", "--set="+values).CombinedOutput()
	return string(out), err
}

func TestOneValueOfTheChartPicksABackendThatTheAgentAccepts(t *testing.T) {
	for values, exporter := range map[string]string{
		"memoryMiB=256": "pprof",
		"pyroscope.endpoint=http://pyroscope.test:4040":                                  "pyroscope",
		"pyroscope.endpoint=https://pyroscope.test/,pyroscope.tenant=42,tokenSecret=key": "pyroscope",
		"parca.endpoint=http://parca.test:7070,parca.uploadFiles=true,memoryMiB=256":     "parca",
		"otlp.endpoint=http://gateway.test:4317,otlp.metrics=true":                       "otlp_grpc",
		"otlp.endpoint=https://gateway.test,otlp.protocol=http,scrape.enabled=false":     "otlp_http",
	} {
		rendered, err := helmTemplate(t, values)
		require.NoError(t, err, rendered)
		var configMap struct{ Data map[string]string }
		require.NoError(t, yaml.Unmarshal([]byte(rendered), &configMap))
		assert.Contains(t, configMap.Data["config.yaml"], "profiles:\n      exporters: ["+exporter+"]")
		path := t.TempDir() + "/config.yaml"
		require.NoError(t, os.WriteFile(path, []byte(configMap.Data["config.yaml"]), 0o600))
		testbed.Run(t, "env", "K8S_NODE_NAME=node", binary(t), "validate", "--config=builtin:local", "--config="+path)
	}
}

func TestAWrongValueOfTheChartIsNamed(t *testing.T) {
	for values, want := range map[string]string{
		"pyroscope.endpoint=http://a.test,parca.endpoint=http://b.test": "set only one",
		"pyroscope.endpoint=a.test:4040":                                "must be https://host:port",
		"parca.endpoint=http://a.test:7070,tokenSecret=key":             "in the clear",
		"otlp.endpoint=https://a.test":                                  "must have a port",
		"memoryMiB=64":                                                  "memoryMiB",
		"store.hostPath=/":                                              "a directory of its own",
	} {
		out, err := helmTemplate(t, values)
		assert.Error(t, err, values)
		assert.Contains(t, out, want)
	}
}
