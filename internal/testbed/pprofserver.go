package testbed

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// PprofServer is a running ./pprofserver.
type PprofServer struct {
	// Address is its host and port.
	Address string

	t       testing.TB
	binary  string
	command *exec.Cmd
}

// NewPprofServer builds and starts one, on a port of its own.
func NewPprofServer(t testing.TB) *PprofServer {
	t.Helper()
	s := &PprofServer{t: t, Address: "127.0.0.1:0", binary: buildGo(t, "internal/testbed/pprofserver", t.TempDir(), "CGO_ENABLED=0", nil)}
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *PprofServer) start() {
	s.command = exec.Command(s.binary, s.Address)
	out, err := s.command.StdoutPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, s.command.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(s.t, err)
	s.Address = strings.TrimSpace(line)
}

func (s *PprofServer) kill() {
	_ = s.command.Process.Kill()
	_ = s.command.Wait()
}

// PID is that of the running process.
func (s *PprofServer) PID() int { return s.command.Process.Pid }

// Stop kills it, and returns its program, which takes the address as its argument.
func (s *PprofServer) Stop() string {
	s.kill()
	return s.binary
}

// Restart kills it, and starts it again on the same address.
func (s *PprofServer) Restart() {
	s.kill()
	s.start()
}

// Work makes main.allocate allocate 4,096 bytes so many times, and main.contend block once.
func (s *PprofServer) Work(times int) { s.Get("/work?times=" + strconv.Itoa(times)) }

// Get returns the body at a path.
func (s *PprofServer) Get(path string) []byte {
	s.t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + s.Address + path)
	require.NoError(s.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode, "%s", body)
	return body
}
