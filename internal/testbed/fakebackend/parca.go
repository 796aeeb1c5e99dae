package fakebackend

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/parca"
)

type parcaServer struct {
	*Server
	// uploads holds unfinished files by upload id, and sizes their announced sizes.
	uploads, sizes sync.Map
}

// Parca starts a server with the profile store and debuginfo services. address may be empty, and secure nil.
func Parca(t testing.TB, address string, secure *tls.Config) *Server {
	s := &parcaServer{Server: &Server{files: map[string][]byte{}}}
	listener := Listen(t, address, &s.Received)
	s.Address = listener.Addr().String()
	options := []grpc.ServerOption{grpc.ForceServerCodec(parca.Codec{}), grpc.UnknownServiceHandler(s.serve)}
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	server := grpc.NewServer(options...)
	go func() { _ = server.Serve(listener) }() // It returns when stopped.
	t.Cleanup(server.Stop)
	return s.Server
}

// UseSignedURLs makes a Parca have files put in a bucket, where they count as finished at once.
func (s *Server) UseSignedURLs(t testing.TB) {
	bucket := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(r.Body)
		if err != nil || r.Method != http.MethodPut || r.ContentLength < 0 || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		s.finish(path.Base(r.URL.Path), data)
	}))
	t.Cleanup(bucket.Close)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.bucket = bucket.URL
}

func (s *Server) finish(buildID string, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.files[buildID] = data
}

func (s *parcaServer) serve(_ any, stream grpc.ServerStream) error {
	var request, answer []byte
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	var err error
	const debuginfo = "/parca.debuginfo.v1alpha1.DebuginfoService/"
	switch method, _ := grpc.MethodFromServerStream(stream); method {
	case "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw":
		err = s.writeRaw(stream.Context(), request)
	case debuginfo + "ShouldInitiateUpload":
		_, has := s.Files()[string(first(request, 1).Bytes)]
		answer = number(nil, 1, protowire.EncodeBool(!has))
	case debuginfo + "InitiateUpload":
		answer, err = s.initiate(request)
	case debuginfo + "Upload":
		err = s.upload(string(first(request, 1, 2).Bytes), stream)
	case debuginfo + "MarkUploadFinished":
		id := string(first(request, 2).Bytes)
		if size, ok := s.sizes.Load(id); !ok {
			err = status.Error(codes.InvalidArgument, "unknown upload id")
		} else if data, ok := s.uploads.Load(id); ok && size == uint64(len(data.([]byte))) {
			s.finish(string(first(request, 1).Bytes), data.([]byte))
		}
	default:
		err = status.Error(codes.Unimplemented, method)
	}
	if err != nil {
		return err
	}
	return stream.SendMsg(answer)
}

func (s *parcaServer) writeRaw(ctx context.Context, request []byte) error {
	switch s.next(ctx) {
	case Overloaded:
		return status.Error(codes.Unavailable, "slow down")
	case Refuse:
		return status.Error(codes.InvalidArgument, "refused")
	}
	var profiles []Profile
	for _, series := range fields(request, 2) {
		p, _, err := decode(fields(series.Bytes, 1, 1), first(series.Bytes, 2, 1).Bytes)
		if err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		for i, l := range p.Location {
			if l.ID != uint64(i+1) {
				return status.Error(codes.InvalidArgument, "ids must count from 1")
			}
		}
		p.Tenant = strings.Join(metadata.ValueFromIncomingContext(ctx, "x-scope-orgid"), ",")
		p.Authorization = strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
		profiles = append(profiles, p)
	}
	s.store(profiles...)
	return nil
}

func (s *parcaServer) initiate(request []byte) ([]byte, error) {
	buildID, size := string(first(request, 1).Bytes), first(request, 2).N
	if size == 0 || len(first(request, 3).Bytes) == 0 {
		return nil, status.Error(codes.InvalidArgument, "a size and a hash are needed")
	}
	id := "upload-" + buildID
	s.sizes.Store(id, size)
	instructions := number(text(nil, 2, id), 3, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bucket != "" {
		instructions = text(number(text(nil, 2, id), 3, 2), 4, s.bucket+"/"+buildID)
	}
	return text(nil, 1, string(instructions)), nil
}

func (s *parcaServer) upload(id string, stream grpc.ServerStream) error {
	var data, request []byte
	for {
		if err := stream.RecvMsg(&request); errors.Is(err, io.EOF) {
			s.uploads.Store(id, data)
			return nil
		} else if err != nil {
			return err
		}
		data = append(data, first(request, 2).Bytes...)
	}
}

func number(to []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(to, field, protowire.VarintType), value)
}

func text(to []byte, field protowire.Number, value string) []byte {
	return protowire.AppendString(protowire.AppendTag(to, field, protowire.BytesType), value)
}
