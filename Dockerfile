FROM --platform=$BUILDPLATFORM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -ldflags=-s -o /out/semel ./cmd/semel \
 && mkdir /out/data

# The base has CA roots and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /out/semel /usr/local/bin/semel
COPY --from=build --chown=65532:65532 /out/data /var/lib/semel
# Kubernetes can check runAsNonRoot only against a number.
USER 65532:65532
WORKDIR /var/lib/semel
# `semel health` asks here. Give the pipeline file `http: {listen: "${SEMEL_HTTP}"}`.
ENV SEMEL_HTTP=:9464
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["/usr/local/bin/semel", "health"]
ENTRYPOINT ["/usr/local/bin/semel"]
CMD ["--help"]
