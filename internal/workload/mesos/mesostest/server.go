// Package mesostest serves the JSON that Mesos documents, on loopback.
package mesostest

import (
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
)

// Server is an agent or a master. It starts with the routes of Mesos 1.8 and later.
type Server struct {
	// URL is http://Address.
	URL, Address string

	mu       sync.Mutex
	replies  map[string]string
	handlers map[string]http.HandlerFunc
	asked    map[string]int
	header   http.Header
	old      bool
}

// NewServer returns a server with nothing to say yet. It stops when the test ends.
func NewServer(t testing.TB) *Server {
	s := &Server{replies: map[string]string{}, handlers: map[string]http.HandlerFunc{}, asked: map[string]int{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL, s.Address = server.URL, server.Listener.Addr().String()
	return s
}

// Reply sets what routes answer, all at one moment. They are spelled without .json.
func (s *Server) Reply(replies map[string]string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.replies, replies)
}

// Intercept answers the paths that have a prefix in place of the server, until it is called with nil.
func (s *Server) Intercept(prefix string, handler http.HandlerFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers[prefix] = handler
}

// Status is a handler that only gives a code.
func Status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, Secret, code) }
}

// Redirect is the handler of a master that does not lead. Like Mesos, it gives no scheme.
func Redirect(leader *Server) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Location", "//"+leader.Address+r.URL.Path)
		w.WriteHeader(http.StatusTemporaryRedirect)
	}
}

// Hang is a handler that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// SetOld chooses between having only the routes that end in .json, and having none of them.
func (s *Server) SetOld(old bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.old = old
}

// Asked counts the requests for a path.
func (s *Server) Asked(path string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.asked[path]
}

// Header is the last request's.
func (s *Server) Header() http.Header {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.header
}

// ServeHTTP implements http.Handler.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.handlerFor(r)(w, r)
}

func (s *Server) handlerFor(r *http.Request) http.HandlerFunc {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.asked[r.URL.Path]++
	s.header = r.Header.Clone()
	for prefix, handler := range s.handlers {
		if handler != nil && strings.HasPrefix(r.URL.Path, prefix) {
			return handler
		}
	}
	route, suffixed := strings.CutSuffix(r.URL.Path, ".json")
	reply, ok := s.replies[route]
	if !ok || suffixed != s.old {
		return http.NotFound
	}
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, reply) // the client may have gone
	}
}
