package parca

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/otlpprofile/pprofwire"
)

const (
	debuginfoService = "/parca.debuginfo.v1alpha1.DebuginfoService/"
	chunkBytes       = 256 << 10
	callTimeout      = time.Minute

	strategyGRPC      = 1
	strategySignedURL = 2
)

// transfer is one file's way through the debuginfo service.
type transfer struct {
	connection    grpc.ClientConnInterface
	buildID, hash string
	buildIDType   uint64
	size          int64
	content       io.Reader
}

// instructions is an UploadInstructions.
type instructions struct {
	uploadID, signedURL string
	strategy            uint64
}

// run reports false if Parca does not want the file.
func (t *transfer) run(ctx context.Context) (sent bool, err error) {
	// Each request has the build id as field 1.
	const (
		shouldHash, shouldIDType, shouldAnswer     = 2, 5, 1
		initiateSize, initiateHash, initiateIDType = 2, 3, 6
		finishUploadID                             = 2
	)
	answer, err := t.call(ctx, "ShouldInitiateUpload", t.request().Text(shouldHash, t.hash).Number(shouldIDType, t.buildIDType))
	if err != nil {
		return false, err
	}
	if wanted := field(answer, shouldAnswer, &err).N != 0; err != nil || !wanted {
		return false, err
	}

	answer, err = t.call(ctx, "InitiateUpload", t.request().Number(initiateSize, uint64(t.size)).Text(initiateHash, t.hash).Number(initiateIDType, t.buildIDType))
	if code := status.Code(err); code == codes.AlreadyExists || code == codes.FailedPrecondition {
		return false, nil // Another node was quicker.
	} else if err != nil {
		return false, err
	}
	how, err := readInstructions(answer)
	if err != nil {
		return false, err
	}
	if how.strategy == strategySignedURL {
		err = t.put(ctx, how.signedURL)
	} else {
		err = t.stream(ctx, how.uploadID)
	}
	if err != nil {
		return false, fmt.Errorf("sending the file: %w", err)
	}
	_, err = t.call(ctx, "MarkUploadFinished", t.request().Text(finishUploadID, how.uploadID))
	return err == nil, err
}

func (t *transfer) request() message { return message{}.Text(1, t.buildID) }

func (t *transfer) call(ctx context.Context, method string, request message) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	answer, err := call(ctx, t.connection, debuginfoService+method, request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	return answer, nil
}

// field returns the last field of a number, as protobuf has it.
func field(data []byte, number protowire.Number, err *error) (found pprofwire.Field) {
	for f := range pprofwire.Fields(data, err) {
		if f.Num == number {
			found = f
		}
	}
	return found
}

func readInstructions(answer []byte) (how instructions, err error) {
	const answerInstructions, uploadID, strategy, signedURL = 1, 2, 3, 4
	data := field(answer, answerInstructions, &err).Bytes
	how = instructions{
		uploadID:  string(field(data, uploadID, &err).Bytes),
		strategy:  field(data, strategy, &err).N,
		signedURL: string(field(data, signedURL, &err).Bytes),
	}
	if err != nil {
		return how, fmt.Errorf("the answer to InitiateUpload: %w", err)
	}
	if how.strategy != strategyGRPC && how.strategy != strategySignedURL {
		return how, fmt.Errorf("the answer to InitiateUpload: unknown upload strategy %d", how.strategy)
	}
	return how, nil
}

func (t *transfer) stream(ctx context.Context, uploadID string) error {
	const requestInfo, requestChunk, infoUploadID = 1, 2, 2
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := t.connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, debuginfoService+"Upload", grpc.ForceCodec(Codec{}))
	if err != nil {
		return err
	}
	err = stream.SendMsg([]byte(message{}.Bytes(requestInfo, t.request().Text(infoUploadID, uploadID))))
	chunk := make([]byte, chunkBytes)
	for left := t.size; left > 0 && err == nil; left -= chunkBytes {
		chunk = chunk[:min(left, chunkBytes)]
		if _, err := io.ReadFull(t.content, chunk); err != nil {
			return err
		}
		err = stream.SendMsg([]byte(message{}.Bytes(requestChunk, chunk)))
	}
	if err != nil && !errors.Is(err, io.EOF) { // which means that the answer has the cause
		return err
	}
	if err := stream.CloseSend(); err != nil {
		return err
	}
	return stream.RecvMsg(new([]byte))
}

// put sends the file to Parca's bucket, without the credentials that are for Parca.
func (t *transfer) put(ctx context.Context, signedURL string) (err error) {
	defer func() {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // The URL is a secret.
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, signedURL, t.content)
	if err != nil {
		return err
	}
	request.ContentLength, request.Close = t.size, true
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the bucket answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
