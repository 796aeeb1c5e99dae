// Package kubernetes watches one node's pods, and says what each container is
// called. It speaks to the API itself: client-go would hold whole pods, with
// their environments, and would add more to the agent's size than all the rest.
package kubernetes

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming"
	"github.com/otelcol-perf/otelcol-perf/internal/workload/naming/apiclient"
)

const (
	serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"
	nodeVariable   = "K8S_NODE_NAME"
)

// Options say which pods are watched, and what is kept of them. Each has a default that suits a pod.
type Options struct {
	Node                        string
	Endpoint, TokenFile, CAFile string
	// Labels and Annotations list the keys that become attributes.
	Labels, Annotations []string
}

func (o Options) connect() (client *apiclient.Client, node string, err error) {
	if o.Endpoint == "" {
		host := os.Getenv("KUBERNETES_SERVICE_HOST")
		if host == "" {
			return nil, "", fmt.Errorf("%w: the agent is not in a pod, and has no endpoint", naming.ErrAbsent)
		}
		o.Endpoint = "https://" + net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443"))
		// The pod's own token goes to its own cluster alone.
		o.TokenFile, o.CAFile = cmp.Or(o.TokenFile, serviceAccount+"token"), cmp.Or(o.CAFile, serviceAccount+"ca.crt")
	}
	// A node's name is in lower case, whatever its host's is. The API answers any other with an empty list.
	if node = strings.ToLower(strings.TrimSpace(cmp.Or(o.Node, os.Getenv(nodeVariable)))); node == "" {
		return nil, "", errors.New("the node's name is not known: set node_name, or " + nodeVariable + " from spec.nodeName")
	}
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, ForceAttemptHTTP2: true,
		// A watch is quiet for minutes, so only a ping shows that the server has gone.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}
	if o.CAFile != "" {
		text, err := os.ReadFile(o.CAFile)
		if transport.TLSClientConfig.RootCAs = x509.NewCertPool(); !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text) {
			return nil, "", fmt.Errorf("no certificate in %s: %w", o.CAFile, cmp.Or(err, errors.New("it is not PEM")))
		}
	}
	return &apiclient.Client{HTTP: &http.Client{Transport: transport, CheckRedirect: apiclient.NoRedirects}, Endpoint: o.Endpoint, Authorize: o.authorize}, node, nil
}

// authorize reads the token each time, since the kubelet replaces it.
func (o Options) authorize(header http.Header) error {
	if o.TokenFile == "" {
		return nil
	}
	token, err := os.ReadFile(o.TokenFile)
	header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	return err
}
