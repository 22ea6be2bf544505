# One worker, with its embedded NATS server unless NATS_URL is set. From the top of a clone:
#
#   docker build -f deploy/Dockerfile -t writeproof .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -ldflags="-s -w" -o /out/worker ./cmd/worker

# Alpine has root certificates, wget for the health check, and the shell that watches an MCP command.
FROM alpine:3.22
COPY --from=build /out/worker /usr/local/bin/worker
# A new volume takes its owner from this folder.
RUN mkdir -m 700 /data && chown 65532:65532 /data
USER 65532:65532
VOLUME /data
# Commands such as "worker tasks" find ./writeproof-data by themselves.
WORKDIR /data
EXPOSE 8422
HEALTHCHECK --start-period=5m CMD ["wget", "-q", "-O", "/dev/null", "http://127.0.0.1:8422/readyz"]
ENTRYPOINT ["/usr/local/bin/worker"]
CMD ["run", "--config", "/etc/writeproof", "--data", "/data/writeproof-data", "--listen", "0.0.0.0:8422"]
