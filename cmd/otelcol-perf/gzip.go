package main

import (
	"io"
	"sync"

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
	idle sync.Pool
}

func (g *fastGzip) Compress(to io.Writer) (io.WriteCloser, error) {
	w, ok := g.idle.Get().(*gzip.Writer)
	if !ok {
		w = gzip.NewWriter(to)
	}
	w.Reset(to)
	return pooledWriter{w, &g.idle}, nil
}

type pooledWriter struct {
	*gzip.Writer
	idle *sync.Pool
}

func (w pooledWriter) Close() error {
	defer w.idle.Put(w.Writer)
	return w.Writer.Close()
}
