package debuginfod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/otelcol-perf/otelcol-perf/internal/profiler/objfile"
)

var errNotFound = errors.New("no such build id")

// fetch puts one server's file in the directory, and returns the build id of its supplement.
func (c *Client) fetch(ctx context.Context, server, id string) (supplement string, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.options.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(server, "/")+"/buildid/"+id+"/debuginfo", nil)
	if err != nil {
		return "", err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if supplement, err = c.keep(response, id); err != nil {
		return "", fmt.Errorf("%s: %w", request.URL.Redacted(), err)
	}
	return supplement, nil
}

func (c *Client) keep(response *http.Response, id string) (supplement string, err error) {
	if response.StatusCode == http.StatusNotFound {
		return "", errNotFound
	} else if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	download, err := c.disk.create(response.ContentLength)
	if err != nil {
		return "", err
	}
	defer download.discard()
	if _, err := io.Copy(download, response.Body); err != nil {
		return "", err
	}
	file, err := objfile.Open(download.file.Name())
	if err != nil {
		return "", err
	}
	defer file.Close()
	if file.BuildIDs.GNU != id {
		return "", objfile.Malformed("it has the build id %q", file.BuildIDs.GNU)
	}
	_, supplement = file.SupplementLink()
	return supplement, download.commit(id)
}
