package main

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/encoding"
	grpcgzip "google.golang.org/grpc/encoding/gzip"
)

// Compressing with the standard library is half of what an export over gRPC costs.
func init() {
	encoding.RegisterCompressor(&fastGzip{Compressor: encoding.GetCompressor(grpcgzip.Name)})
}

// fastGzip leaves decompressing to gRPC's own.
type fastGzip struct {
	encoding.Compressor
	// kept outlasts collections, which empty idle between one export and the next. A new writer allocates 1 MB.
	kept atomic.Pointer[gzip.Writer]
	idle sync.Pool
}

func (g *fastGzip) Compress(to io.Writer) (io.WriteCloser, error) {
	w := g.kept.Swap(nil)
	if w == nil {
		w, _ = g.idle.Get().(*gzip.Writer)
	}
	if w == nil {
		w = gzip.NewWriter(to)
	}
	w.Reset(to)
	return pooledWriter{w, g}, nil
}

type pooledWriter struct {
	*gzip.Writer
	owner *fastGzip
}

func (w pooledWriter) Close() error {
	err := w.Writer.Close()
	if w.Reset(nil); !w.owner.kept.CompareAndSwap(nil, w.Writer) {
		w.owner.idle.Put(w.Writer)
	}
	return err
}
