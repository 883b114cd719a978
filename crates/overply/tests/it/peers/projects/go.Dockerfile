ARG GO_VERSION=1.23
ARG VERSION=dev
FROM --platform=$BUILDPLATFORM golang:${GO_VERSION} AS build
RUN apk add --no-cache ca-certificates && groupadd -g 65532 nonroot && useradd -u 65532 -g nonroot nonroot
WORKDIR src/example.org/server
COPY go.mod go.sum ./
RUN --mount=type=cache,target=/go/pkg/mod go mod download
ARG TARGETOS TARGETARCH
ARG VERSION
RUN --mount=target=. --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -o /out/server -ldflags="-s -w -X main.version=${VERSION}" ./src

FROM build AS test
RUN go test ./...

FROM scratch
ARG VERSION
LABEL org.opencontainers.image.title="Example server" \
      org.opencontainers.image.version=$VERSION
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /etc/passwd /etc/group /etc/
COPY --from=build /out/server /
COPY --chown=nonroot:nonroot migrations/*.sql /migrations/
USER 65532:65532
EXPOSE 8080 9090/udp
ENTRYPOINT ["/server"]
CMD ["--listen", ":8080"]
