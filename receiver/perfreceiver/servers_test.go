//go:build e2e && linux && (amd64 || arm64)

package perfreceiver

import (
	"debug/elf"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcol-perf/otelcol-perf/internal/testbed"
)

// entryPoint recognises a stack's root without asking the unwinder: by name, or
// in a stripped program by its address, just after the ELF entry point.
type entryPoint struct {
	program string
	address uint64
}

var entryFunctions = regexp.MustCompile(`^(_start|_*(GI___)?clone3?|runtime\.(goexit|mstart|rt0_go|mcall|morestack)(\.abi0)?)$`)

func entryPointOf(t *testing.T, program string) entryPoint {
	program, err := filepath.EvalSymlinks(program)
	require.NoError(t, err)
	file, err := elf.Open(program)
	require.NoError(t, err)
	defer file.Close()
	text := file.Section(".text")
	return entryPoint{program, file.Entry - text.Addr + text.Offset}
}

func (e entryPoint) is(function, file string, offset uint64) bool {
	return entryFunctions.MatchString(function) || file == e.program && offset-e.address < 64
}

// measureStacks profiles a cgroup while load runs, and then has perf do the same.
func measureStacks(t *testing.T, c *testbed.Cgroup, program string, load func()) {
	entry := entryPointOf(t, program)
	a := startAgent(t, c, func(config *Config) { config.Samplers[0].Frequency = 499 })
	before := c.CPUTime()
	load()
	cpu, samples := c.CPUTime()-before, a.finish()
	complete := samples.Where(func(s testbed.Sample) bool {
		root := len(s.Functions) - 1
		return entry.is(s.Functions[root], s.Frames[root].File, s.Frames[root].FileOffset)
	})
	share, kept := complete.CPU().Seconds()/samples.CPU().Seconds(), samples.CPU().Seconds()/cpu.Seconds()
	t.Logf("complete %.2f%% of %d samples, CPU time kept %.1f%%; perf complete %s", 100*share, a.count("samples_taken"), 100*kept, perfShare(t, filepath.Base(program), entry, load))
	assert.GreaterOrEqual(t, kept, 0.95)
	if !assert.GreaterOrEqual(t, share, 0.99) {
		for _, s := range samples.In("[incomplete]")[:min(10, len(samples.In("[incomplete]")))] {
			t.Log(s.CPU, s.Functions[max(0, len(s.Functions)-4):])
		}
	}
}

// perfShare gives perf the largest copy of the stack that it allows.
func perfShare(t *testing.T, name string, entry entryPoint, load func()) string {
	testbed.Run(t, "perf", "version")
	dir := t.TempDir()
	record := exec.Command("perf", "record", "-q", "-N", "-a", "-e", "cpu-clock", "-F", "99", "--call-graph", "dwarf,65528", "-m", "16M", "-o", dir+"/data",
		"--", "sh", "-c", `touch "$0" && exec sleep 600`, dir+"/ready")
	require.NoError(t, record.Start())
	testbed.WaitFor(t, "perf to record", func() bool { return unix.Access(dir+"/ready", 0) == nil })
	load()
	require.NoError(t, record.Process.Signal(os.Interrupt))
	_ = record.Wait() // it ends by the signal

	out, err := exec.Command("perf", "script", "-i", dir+"/data", "--comms", name[:min(len(name), 15)], "--max-stack", "1024", "--no-inline", "-F", "ip,sym,dso").Output()
	require.NoError(t, err)
	stacks, complete := strings.Split(strings.TrimSpace(string(out)), "\n\n"), 0
	frame := regexp.MustCompile(`(?m)^\s*([0-9a-f]+) (.*) \((.*)\)$`)
	for _, stack := range stacks {
		for _, parts := range frame.FindAllStringSubmatch(stack, -1) {
			if offset, _ := strconv.ParseUint(parts[1], 16, 64); entry.is(parts[2], parts[3], offset) {
				complete++
				break
			}
		}
	}
	return fmt.Sprintf("%.1f%% of %d", 100*float64(complete)/float64(len(stacks)), len(stacks))
}

func TestCompleteStacksOfPrograms(t *testing.T) {
	for name, build := range map[string]func(t *testing.T) []string{
		"C":    func(t *testing.T) []string { return []string{testbed.Stacks(t, "gcc"), "libc", "4000", "200"} },
		"C++":  func(t *testing.T) []string { return []string{testbed.Compile(t, "stacks.cc", "g++", "-O2"), "4000"} },
		"Rust": func(t *testing.T) []string { return []string{testbed.Compile(t, "stacks.rs", "rustc", "-O"), "4000"} },
		"Go": func(t *testing.T) []string {
			return []string{testbed.GoWorkload(t, "-ldflags=-s -w"), "varied", "4000"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c, command := testbed.NewCgroup(t), build(t)
			measureStacks(t, c, command[0], func() { c.Run(command[0], command[1:]...) })
		})
	}
}

// serve starts a server in a cgroup, with PORT and DIR filled in, and waits until it listens.
func serve(t *testing.T, c *testbed.Cgroup, dir, command string) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	require.NoError(t, listener.Close())
	server := c.Start("sh", "-c", strings.NewReplacer("PORT", port, "DIR", dir).Replace(command))
	t.Cleanup(func() {
		require.NoError(t, unix.Kill(server.PID, unix.SIGINT))
		server.Wait()
	})
	testbed.WaitFor(t, "the server", func() bool {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && connection.Close() == nil
	})
	return port
}

func TestCompleteStacksOfNginx(t *testing.T) {
	c := testbed.NewCgroup(t)
	testbed.Run(t, "/usr/sbin/nginx", "-v")
	port := serve(t, c, t.TempDir(), `echo 'daemon off; user root; pid DIR/pid; events {} http { access_log DIR/log; gzip on; gzip_types *;
		server { listen 127.0.0.1:PORT; root DIR; } }' > DIR/conf; seq 500 > DIR/page; exec /usr/sbin/nginx -e stderr -c DIR/conf`)
	measureStacks(t, c, "/usr/sbin/nginx", func() {
		testbed.Run(t, "wrk", "-t1", "-c16", "-d6s", "-H", "Accept-Encoding: gzip", "http://127.0.0.1:"+port+"/page")
	})
}

func TestCompleteStacksOfRedis(t *testing.T) {
	c := testbed.NewCgroup(t)
	testbed.Run(t, "/usr/bin/redis-server", "--version")
	port := serve(t, c, t.TempDir(), `exec /usr/bin/redis-server --bind 127.0.0.1 --port PORT --dir DIR --save "" --logfile DIR/log`)
	measureStacks(t, c, "/usr/bin/redis-server", func() {
		testbed.Run(t, "redis-benchmark", "-q", "-p", port, "-P", "16", "-n", "600000", "-r", "100000", "-t", "set,get,lpush,sadd,zadd,lrange_100")
	})
}

func TestCompleteStacksOfPostgreSQL(t *testing.T) {
	c := testbed.NewCgroup(t)
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	if len(programs) == 0 {
		testbed.Lacks(t, "PostgreSQL")
	}
	dir, bin := t.TempDir(), filepath.Dir(programs[0])
	testbed.Run(t, "chmod", "777", dir, filepath.Dir(dir))
	const asNobody = "setpriv --reuid nobody --regid nogroup --clear-groups "
	port := serve(t, c, dir, "cd DIR && "+asNobody+bin+"/initdb -N -A trust -U test data > log && exec "+
		asNobody+bin+"/postgres -D data -F -h 127.0.0.1 -p PORT -k DIR 2> log")
	connect := []string{"-h", "127.0.0.1", "-p", port, "-U", "test"}
	testbed.WaitFor(t, "the database", func() bool { return exec.Command(bin+"/pg_isready", connect...).Run() == nil })
	testbed.Run(t, bin+"/pgbench", append(connect, "-q", "-i", "-s", "4", "postgres")...)
	measureStacks(t, c, programs[0], func() { testbed.Run(t, bin+"/pgbench", append(connect, "-c", "4", "-T", "8", "postgres")...) })
}
