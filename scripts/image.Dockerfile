# The images that scripts/image writes. It fills the context, and builds each stage as the tag of that name.
FROM scratch AS kaniko
COPY root /
ENV HOME=/root USER=root PATH=/usr/local/bin:/kaniko:/kaniko/git \
    DOCKER_CONFIG=/kaniko/.docker/ SSL_CERT_DIR=/kaniko/ssl/certs \
    GIT_EXEC_PATH=/kaniko/git GIT_SSL_CAINFO=/kaniko/ssl/certs/ca-certificates.crt
WORKDIR /workspace
ENTRYPOINT ["/kaniko/executor"]

FROM kaniko AS kaniko-debug
COPY shell /
ENV PATH=$PATH:/busybox:/kaniko/busybox
