//go:build linux && (amd64 || arm64)

package distribution

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// helmTemplate renders one of the chart's templates, as for an upgrade.
func helmTemplate(t *testing.T, template, values string) (string, error) {
	testbed.NeedTool(t, "helm")
	out, err := exec.Command("helm", "template", "../../deploy/helm/otelcol-perf", "--kube-version=1.30.0", "--is-upgrade",
		"--show-only=templates/"+template, "--set="+values).CombinedOutput()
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
		rendered, err := helmTemplate(t, "configmap.yaml", values)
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
		out, err := helmTemplate(t, "configmap.yaml", values)
		assert.Error(t, err, values)
		assert.Contains(t, out, want)
	}
}

func TestAnUpgradeOfTheChartValidatesItsConfigurationFirst(t *testing.T) {
	for values, wantError := range map[string]string{
		"config.receivers.perf.collection_interval=20s":         "",
		"config.receivers.perf.collection_interval=often":       "collection_interval",
		"pyroscope.endpoint=https://a.test,tokenSecret=k":       "",
		"parca.endpoint=http://a.test:1,parca.uploadFiles=true": "",
	} {
		rendered, err := helmTemplate(t, "validate.yaml", values)
		require.NoError(t, err, rendered)
		var hook struct { // the ConfigMap and the Job together
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []struct{ Args []string } }
				}
			}
		}
		documents := yaml.NewDecoder(strings.NewReader(rendered))
		require.NoError(t, documents.Decode(&hook))
		require.NoError(t, documents.Decode(&hook))
		assert.Equal(t, 2, strings.Count(rendered, "helm.sh/hook: pre-upgrade"))

		dir := t.TempDir()
		for name, text := range hook.Data {
			require.NoError(t, os.WriteFile(dir+"/"+name, []byte(text), 0o600))
		}
		job := exec.Command(binary(t))
		for _, argument := range hook.Spec.Template.Spec.Containers[0].Args {
			job.Args = append(job.Args, strings.Replace(argument, "/etc/otelcol-perf", dir, 1))
		}
		job.Env = []string{"K8S_NODE_NAME=node", "KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=1"}
		out, err := job.CombinedOutput()
		assert.Equal(t, wantError == "", err == nil, "%s: %s", values, out)
		assert.Contains(t, string(out), wantError)
	}
}
