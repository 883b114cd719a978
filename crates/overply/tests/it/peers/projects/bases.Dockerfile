# The official images, with their users and settings, and with stand-in.sh as every tool.
FROM base AS tools
COPY stand-in /usr/local/libexec/
RUN chmod +x /usr/local/libexec/stand-in && mkdir -p /usr/local/bin /var/cache/apt /var/lib/apt /root/.cache \
    && for tool in apk apt-get cargo go groupadd java mvn npm pip python useradd; do \
        ln -s ../libexec/stand-in /usr/local/bin/$tool; done

FROM tools AS node
ENV NODE_VERSION 22.11.0
RUN groupadd -g 1100 node && useradd -u 1100 -g node -m node \
    && printf '#!/bin/sh\nexec "$@"\n' > /usr/local/bin/docker-entrypoint.sh \
    && chmod +x /usr/local/bin/docker-entrypoint.sh
ENTRYPOINT ["docker-entrypoint.sh"]
CMD [ "node" ]

FROM tools AS python
ENV PATH /usr/local/bin:$PATH
ENV LANG=C.UTF-8 PYTHON_VERSION=3.12.7
CMD ["python3"]

FROM tools AS go
ENV GOTOOLCHAIN=local GOPATH=/go
ENV PATH=$GOPATH/bin:/usr/local/go/bin:$PATH
RUN mkdir -p "$GOPATH/src" "$GOPATH/bin" && chmod -R 1777 "$GOPATH"
WORKDIR $GOPATH

FROM tools AS java
ENV JAVA_HOME=/opt/java/openjdk
ENV PATH=$JAVA_HOME/bin:$PATH LANGUAGE='en_US:en'
LABEL org.opencontainers.image.ref.name=ubuntu revision=base
CMD ["jshell"]

FROM tools AS rust
ENV RUSTUP_HOME=/usr/local/rustup \
    CARGO_HOME=/usr/local/cargo \
    PATH=/usr/local/cargo/bin:$PATH
RUN mkdir -p $RUSTUP_HOME $CARGO_HOME && chmod -R a+w $RUSTUP_HOME $CARGO_HOME
