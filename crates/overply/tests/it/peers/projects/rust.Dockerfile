ARG APP_NAME=server
FROM rust:1.85 AS builder
ARG APP_NAME
SHELL ["/bin/sh", "-eu", "-o", "pipefail", "-c"]
WORKDIR /usr/src/${APP_NAME}

# The dependencies are built against an empty program first.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && echo 'fn main() {}' > src/main.rs && cargo build --release --locked && rm -r src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry,sharing=locked \
    rm target/release/deps/${APP_NAME}-* && touch src/main.rs && cargo build --release --locked

FROM rust:1.85 AS final
ARG APP_NAME
ENV TZ=Etc/UTC \
    APP_USER=service \
    RUST_LOG=${RUST_LOG:-info}
RUN groupadd -g 2000 $APP_USER && useradd -u 2000 -g $APP_USER $APP_USER \
    && mkdir -m 2750 /var/lib/$APP_NAME && chown $APP_USER:$APP_USER /var/lib/$APP_NAME
COPY --from=builder --chmod=0555 /usr/src/${APP_NAME}/target/release/${APP_NAME} /usr/local/bin/
COPY --from=builder --chown=$APP_USER:$APP_USER /usr/src/${APP_NAME}/config /var/lib/$APP_NAME/config
COPY --from=builder /usr/src/${APP_NAME}/target/release /opt/release
USER $APP_USER
WORKDIR /var/lib/$APP_NAME/state
CMD ["server"]
