# From the repository's root: docker build -f packaging/docker/Dockerfile -t penstock .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin penstock && strip --strip-debug target/release/penstock

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --user-group --home-dir /var/lib/penstock --no-create-home penstock \
    && install -d -o penstock -g penstock /var/lib/penstock
COPY --from=build /source/target/release/penstock /usr/bin/penstock
COPY packaging/docker/server.properties /etc/penstock/server.properties
USER 1000:1000
VOLUME /var/lib/penstock
EXPOSE 9092 9644
HEALTHCHECK --interval=5s --start-period=60s CMD ["curl", "-fsS", "http://127.0.0.1:9644/ready"]
ENTRYPOINT ["penstock"]
CMD ["serve", "/etc/penstock/server.properties"]
