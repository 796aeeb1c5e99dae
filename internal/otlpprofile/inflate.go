package otlpprofile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// ErrInflatesTooFar means that a gzipped profile holds more than it was allowed.
var ErrInflatesTooFar = errors.New("too large once inflated")

// Inflate returns a pprof file's uncompressed bytes, which are data itself if it is not gzipped.
func Inflate(data []byte, limit int) ([]byte, error) {
	if !bytes.HasPrefix(data, []byte{0x1f, 0x8b}) {
		return data, nil
	}
	var out bytes.Buffer
	reader, err := gzip.NewReader(bytes.NewReader(data))
	if err == nil {
		// The trailer has the size, if it is honest and the only one.
		const usualRatio = 32
		claimed := int64(binary.LittleEndian.Uint32(data[len(data)-4:]))
		out.Grow(int(min(claimed, int64(limit), usualRatio*int64(len(data)))) + bytes.MinRead)
		_, err = out.ReadFrom(io.LimitReader(reader, int64(limit)+1))
	}
	if err != nil {
		return nil, fmt.Errorf("damaged or truncated gzip: %w", err)
	}
	if out.Len() > limit {
		return nil, fmt.Errorf("%w: over %d MiB", ErrInflatesTooFar, limit>>20)
	}
	return out.Bytes(), nil
}
