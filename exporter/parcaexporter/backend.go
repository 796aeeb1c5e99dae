package parcaexporter

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcol-perf/otelcol-perf/exporter/parcaexporter/internal/metadata"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite"
	"github.com/otelcol-perf/otelcol-perf/internal/remotewrite/parca"
)

type backend struct {
	config    *Config
	settings  component.TelemetrySettings
	telemetry *metadata.TelemetryBuilder

	connection *grpc.ClientConn
	// uploader is nil unless uploads are on.
	uploader *parca.Uploader
}

func (b *backend) Start(ctx context.Context, host component.Host) error {
	client, err := b.config.client()
	if err != nil {
		return err
	}
	if tenant := b.config.Write.Tenant; tenant != "" {
		client.Headers = slices.Clone(client.Headers)
		client.Headers.Set(remotewrite.TenantHeader, configopaque.String(tenant))
	}
	// gRPC's own pause between attempts to connect grows to two minutes.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	reconnect.Backoff.MaxDelay = 15 * time.Second
	b.connection, err = client.ToClientConn(ctx, host.GetExtensions(), b.settings, configgrpc.WithGrpcDialOption(grpc.WithConnectParams(reconnect)))
	if err != nil {
		return err
	}
	if debuginfo := b.config.Debuginfo; debuginfo.Upload && runtime.GOOS != "linux" {
		b.settings.Logger.Warn("debuginfo::upload works only on Linux, and is off")
	} else if debuginfo.Upload {
		proc := filepath.Join(debuginfo.RootPath, "proc")
		if _, err := os.Stat(proc); err != nil {
			b.settings.Logger.Warn("No file can be uploaded until the host's /proc is mounted below debuginfo::root_path", zap.Error(err))
		}
		b.uploader = parca.StartUploader(b.connection, parca.UploadOptions{
			Proc: proc, MaxFileSize: debuginfo.MaxFileSizeMiB << 20, Report: b.reportUpload,
		})
	}
	return nil
}

func (b *backend) reportUpload(path string, outcome parca.Outcome, err error) {
	b.telemetry.ExporterParcaDebuginfoFiles.Add(context.Background(), 1, metric.WithAttributes(attribute.String("outcome", string(outcome))))
	level := zap.DebugLevel
	if outcome == parca.Failed {
		level = zap.WarnLevel
	}
	b.settings.Logger.Log(level, "Tried to upload a profiled file", zap.String("file", path), zap.String("outcome", string(outcome)), zap.Error(err))
}

func (b *backend) Shutdown(context.Context) error {
	if b.uploader != nil {
		b.uploader.Stop()
	}
	if b.connection == nil {
		return nil
	}
	return b.connection.Close()
}

func (b *backend) Observe(pd pprofile.Profiles) {
	if b.uploader != nil {
		b.uploader.Observe(pd)
	}
}

func (b *backend) Send(ctx context.Context, body []byte) error {
	err := parca.WriteRaw(ctx, b.connection, body)
	switch status.Code(err) {
	case codes.OK:
		return nil
	case codes.ResourceExhausted:
		if !parca.IsTooLarge(err) {
			return err
		}
		err = fmt.Errorf("lower limits::size_kib: %w", err)
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Aborted:
		return err
	case codes.Unauthenticated, codes.PermissionDenied:
		err = fmt.Errorf("check tenant, auth and headers: %w", err)
	case codes.Unimplemented:
		err = fmt.Errorf("check that endpoint is Parca's own address, and that compression is off: %w", err)
	}
	return consumererror.NewPermanent(err)
}
