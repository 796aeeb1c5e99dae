# The image that `make image` writes, for those who build with Docker or Podman:
#   docker buildx build --platform linux/amd64,linux/arm64 -t NAME .
FROM --platform=$BUILDPLATFORM docker.io/library/golang:1.26.8 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath -buildvcs=false -ldflags='-s -w' -o /otelcol-perf ./cmd/otelcol-perf

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /otelcol-perf /otelcol-perf
WORKDIR /var/lib/otelcol-perf
ENTRYPOINT ["/otelcol-perf"]
CMD ["--config=builtin:local"]
