# The images that scripts/image writes. It fills the context, and builds each stage as the tag of that name.
FROM scratch AS kaniko
COPY root /
ENV HOME=/root USER=root PATH=/usr/local/bin:/kaniko:/kaniko/git:/kaniko/busybox \
    DOCKER_CONFIG=/kaniko/.docker/ SSL_CERT_DIR=/kaniko/ssl/certs \
    GIT_EXEC_PATH=/kaniko/git GIT_SSL_CAINFO=/kaniko/ssl/certs/ca-certificates.crt
WORKDIR /workspace
ENTRYPOINT ["/kaniko/executor"]

# Jobs name the shell as /busybox/sh.
FROM kaniko AS kaniko-debug
COPY debug /

# buildx keeps a volume at /var/lib/buildkit. A pool's loop device would not show in the container's /dev.
FROM kaniko AS buildx
COPY buildx /
ENV OVERPLY_STORE=/var/lib/buildkit/overply OVERPLY_POOL=off
ENTRYPOINT ["buildkitd"]
