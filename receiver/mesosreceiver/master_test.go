package mesosreceiver

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/bearertokenauthextension"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension/extensiontest"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestAgentsAreFollowedAsTheyComeAndGo(t *testing.T) {
	master, a, b := mesostest.NewServer(t), running(t, command("a")), running(t, command("b"))
	master.Lead(a, a)
	c := start(t, "master: %q", master.URL)
	c.await(live, rss, "a")
	master.Lead(b)
	c.await(ended, rss, "a")
	c.polls(3, "b")
	assert.EqualValues(t, -1, c.metric("mesos_up", "agent", a.URL))
	assert.True(t, c.points().Named(rss, "a").Last().Ended)

	master.Lead(a, b)
	c.await(live, rss, "a")
	master.Lead()
	c.await(ended, rss, "a")
	c.await(ended, rss, "b")
	assert.Len(t, c.points().Where(ended), 3)
	assert.Empty(t, c.warnings())
}

func TestAgentsOutlastAFailoverOfTheMaster(t *testing.T) {
	master, agent := mesostest.NewServer(t), running(t, command("web"))
	master.Lead(agent)
	c := start(t, "master: %q", master.URL)
	c.await(live, rss, "web")
	master.Intercept("/master/slaves", mesostest.Status(http.StatusServiceUnavailable))
	c.awaitFailures(3)
	master.Reply(map[string]string{"/master/slaves": fmt.Sprintf(`{"slaves":[],"recovered_slaves":[{"id":%q}]}`, agent.AgentID())})
	master.Intercept("/master/slaves", nil)
	asked := master.Asked("/master/slaves")
	testbed.WaitFor(t, "the new leader", func() bool { return master.Asked("/master/slaves") > asked+2 })
	c.polls(3, "web")
	assert.Empty(t, c.points().Where(ended))
	assert.Len(t, c.warnings(), 1)
}

func TestCredentialsGoOnlyToTheMasterAndTrustedHosts(t *testing.T) {
	factory := bearertokenauthextension.NewFactory()
	config := factory.CreateDefaultConfig()
	require.NoError(t, testbed.LoadConfig("token: "+mesostest.Secret, config))
	bearer, err := factory.Create(t.Context(), extensiontest.NewNopSettings(factory.Type()), config)
	require.NoError(t, err)

	for _, credential := range []struct{ yaml, header string }{
		{`master: "http://me:sesame@%s"`, "Authorization"},
		{`master: "http://%s", auth: {authenticator: bearertokenauth}`, "Authorization"},
		{`master: "http://%s", headers: {X-Token: sesame}`, "X-Token"},
	} {
		for hosts, trusted := range map[string]bool{`[]`: false, `["*.example"]`: false, `["127.0.0.0/8"]`: true} {
			follower, leader, agent := mesostest.NewServer(t), mesostest.NewServer(t), running(t, command("web"))
			follower.Intercept("/", mesostest.Redirect(leader))
			leader.Lead(agent)
			c := &collector{extensions: map[component.ID]component.Component{component.NewID(factory.Type()): bearer}}
			c.start(t, "{trusted_hosts: %s, "+credential.yaml+"}", hosts, follower.Address).await(live, rss, "web")
			sent := func(s *mesostest.Server) bool { return s.Header().Get(credential.header) != "" }
			assert.Equal(t, []bool{true, trusted, trusted}, []bool{sent(follower), sent(leader), sent(agent)}, "%s %s", credential.yaml, hosts)
		}
	}
}

func TestATrustedHostIsMatchedWhole(t *testing.T) {
	c := &clients{master: &url.URL{Host: "master:5050"}, trustedHosts: []string{"*.Mesos.example", "10.1.0.0/16", "leader"}}
	for host, want := range map[string]bool{
		"master:5050": true, "master:5051": false, "a.b.mesos.example:1": true, "notmesos.example:1": false, "a.mesos.example.net:1": false,
		"10.1.2.3:1": true, "10.2.0.1:1": false, "10.1.example.net:1": false, "LEADER:1": true, "leader.example:1": false,
	} {
		assert.Equal(t, want, c.trusts(&url.URL{Host: host}), host)
	}
}

func TestAHostThatWantsCredentialsItWasNotSentIsExplained(t *testing.T) {
	follower, leader, agent := mesostest.NewServer(t), mesostest.NewServer(t), running(t)
	follower.Intercept("/", mesostest.Redirect(leader))
	leader.Lead(agent)
	agent.Intercept("/", mesostest.Status(http.StatusUnauthorized))
	c := start(t, "master: %q", follower.URL)
	c.awaitFailures(1)
	leader.Intercept("/", mesostest.Status(http.StatusUnauthorized))
	testbed.WaitFor(t, "both warnings", func() bool { return len(c.warnings()) == 2 })
	for _, warning := range c.warnings() {
		assert.Contains(t, warning, "trusted_hosts")
	}
}

func TestAnAgentIsReachedOverTLS(t *testing.T) {
	server := httptest.NewTLSServer(running(t, command("web")))
	t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p := start(t, "{agents: [%q], tls: {ca_pem: %q}}", server.URL, ca).await(live, rss)
	assert.Equal(t, "name-web", p.Labels["service.name"])
}
