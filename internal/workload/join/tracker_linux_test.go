package join

import (
	"net"
	"net/netip"
	"strconv"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

func layoutOf(t *testing.T, server *testbed.PprofServer) Layout {
	p, err := profile.ParseData(server.Get("/debug/pprof/heap"))
	require.NoError(t, err)
	l := Layout{Program: p.Mapping[0].File, Code: p.Mapping[0].Start}
	for _, m := range p.Mapping {
		if m.File == VDSO {
			l.VDSO = m.Start
		}
	}
	return l
}

func workloadOf(pid int) Workload {
	return Workload{Attributes: map[string]string{"pid": strconv.Itoa(pid)}, SamplesCPU: true}
}

func TestATrackerFollowsTheProcessThatListensAndAnswers(t *testing.T) {
	server := testbed.NewPprofServer(t)
	address, layout := netip.MustParseAddrPort(server.Address), layoutOf(t, server)
	var tracker Tracker
	assert.Zero(t, tracker.Answering(address, layout), "there is no perf receiver")

	remove := Register(&Source{Proc: "/proc", OfProcess: workloadOf})
	defer remove()
	first := workloadOf(server.PID())
	assert.Equal(t, first, tracker.Answering(address, layout))
	assert.Equal(t, first, tracker.Answering(address, Layout{}), "another of its profiles has no mappings")
	assert.Zero(t, new(Tracker).Answering(address, Layout{}), "nothing shows whose profile it is")

	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer proxy.Close()
	unnamed := Workload{SamplesCPU: isRandomised("/proc")}
	assert.Equal(t, unnamed, new(Tracker).Answering(netip.MustParseAddrPort(proxy.Addr().String()), layout), "the listener only forwards")
	assert.Equal(t, unnamed, new(Tracker).Answering(netip.AddrPort{}, layout), "it is in a container with an address of its own")
	elsewhere := layout
	elsewhere.VDSO += 1 << 20
	assert.Zero(t, new(Tracker).Answering(address, elsewhere), "the profile is of another process")

	server.Stop()
	assert.Equal(t, first, tracker.Answering(address, layout), "it ended just after it answered")
	server.Restart()
	layout = layoutOf(t, server)
	assert.Equal(t, workloadOf(server.PID()), tracker.Answering(address, layout))
	remove()
	assert.Equal(t, workloadOf(server.PID()), tracker.Answering(address, layout), "the perf receiver shut down first")
}

func TestAPodHasThePerfReceiversHostEvenBeforeItIsFound(t *testing.T) {
	defer Register(&Source{HostName: "node-1.example.com", With: func(key, value string) Workload {
		return Workload{SamplesCPU: key == "container.id" && value == "known"}
	}})()
	for id, sampled := range map[string]bool{"known": true, "new": false} {
		got := new(Tracker).Named(map[string]string{"container.id": id, "host.name": "node-1"})
		assert.Equal(t, Workload{map[string]string{"host.name": "node-1.example.com"}, sampled}, got)
	}
}
