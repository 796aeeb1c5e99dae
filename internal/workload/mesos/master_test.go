package mesos

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/mesos/mesostest"
)

func TestTheLeaderIsFollowedThroughAnElection(t *testing.T) {
	first, second, agent := mesostest.NewServer(t), mesostest.NewServer(t), mesostest.NewServer(t)
	master := &Master{URL: urlOfServer(first), Connect: connect}
	want := []Agent{{ID: agent.AgentID(), PID: agent.PID(), Hostname: "node.example", URL: urlOfServer(agent)}}
	check := func() {
		roster, err := master.Roster(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, roster.Agents)
	}
	first.Lead(agent)
	second.Lead(agent)
	first.Intercept("/", mesostest.Redirect(second))
	check()
	check()
	assert.Equal(t, []int{1, 0}, []int{first.Asked("/master/slaves"), second.Asked("/master/state")})

	first.Intercept("/", nil)
	second.Intercept("/", mesostest.Status(http.StatusServiceUnavailable))
	check()

	first.Intercept("/", mesostest.Redirect(first))
	_, err := master.Roster(t.Context())
	assert.EqualError(t, err, "no leader after 3 redirects")
}

func TestAnOldMasterNamesTheLeaderOnlyInItsState(t *testing.T) {
	follower, leader := mesostest.NewServer(t), mesostest.NewServer(t)
	follower.SetOld(true)
	leader.SetOld(true)
	leader.Lead(mesostest.NewServer(t))
	master := &Master{URL: urlOfServer(follower), Connect: connect}

	follower.Reply(map[string]string{"/master/state": `{"pid":"master@x:1","slaves":[]}`})
	_, err := master.Roster(t.Context())
	require.EqualError(t, err, "no master is elected")

	follower.Reply(map[string]string{"/master/state": fmt.Sprintf(`{"pid":"master@x:1","leader":"master@%s","slaves":[]}`, leader.Address)})
	roster, err := master.Roster(t.Context())
	require.NoError(t, err)
	assert.Len(t, roster.Agents, 1)
}

// From 0.22 to 0.28 a master has /master/slaves, but answers there even if it does not lead.
func TestAFollowersEmptyListIsNotTakenForTheClusters(t *testing.T) {
	follower, leader := mesostest.NewServer(t), mesostest.NewServer(t)
	leader.Lead(mesostest.NewServer(t))
	follower.Reply(map[string]string{
		"/master/slaves": `{"slaves":[]}`,
		"/master/state":  fmt.Sprintf(`{"pid":"master@x:1","leader":"master@%s","slaves":[]}`, leader.Address),
	})
	roster, err := (&Master{URL: urlOfServer(follower), Connect: connect}).Roster(t.Context())
	require.NoError(t, err)
	assert.Len(t, roster.Agents, 1)
}

func TestAnAgentsAddressIsOnlyAHostAndAPort(t *testing.T) {
	reply, _, err := answering(`{"slaves":[
		{"id":"a","pid":"slave(1)@192.0.2.7:5051","hostname":"a.example"}, {"id":"b","pid":"slave(1)@[2001:db8::1]:5051"},
		{"id":"path","pid":"slave(1)@h/x?:5051"}, {"id":"user","pid":"slave(1)@u@h:5051"}, {"id":"port","pid":"slave(1)@h:0"}, {"id":"none"}],
		"recovered_slaves":[{"id":"r"}]}`).agents(t.Context())
	require.NoError(t, err)
	for scheme, want := range map[string]string{"http": "http://192.0.2.7:5051", "https": "https://a.example:5051"} {
		roster := reply.roster(scheme)
		require.Len(t, roster.Agents, 2)
		assert.Equal(t, []string{want, scheme + "://[2001:db8::1]:5051"}, []string{roster.Agents[0].URL.String(), roster.Agents[1].URL.String()})
		assert.Equal(t, 4, roster.Faults.Malformed)
		assert.EqualError(t, roster.Faults.Named[0], `agent "path": no usable address`)
		assert.Equal(t, map[string]bool{"r": true}, roster.Recovering)
	}
}
