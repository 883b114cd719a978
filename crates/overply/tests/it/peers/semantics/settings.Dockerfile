ARG GLOBAL=global
FROM base AS parent
ENV A=1 B="two words" C=\$escaped D='$single'
ENV A=2 E=$A F=${B:+set}${UNSET:-unset}
ENV LEGACY  keeps  "inner" spaces
LABEL plain=1 "quoted key"="line \
continued" empty=
EXPOSE 80 53/UDP 7000-7002
VOLUME /one /two
SHELL ["/bin/sh", "-ec"]
HEALTHCHECK --interval=1m CMD true
CMD echo parent
ONBUILD COPY a.txt /triggered

FROM parent
ARG GLOBAL
ARG LOCAL=${GLOBAL}-local
LABEL plain=$LOCAL
VOLUME ["/three"]
RUN mkdir /one && env | grep -v -e ^HOSTNAME= -e ^SHLVL= | sort > /one/environment
USER other
RUN ["sh", "-c", "echo $HOME $(id -u):$(id -G) > /tmp/other"]
USER app
RUN echo $HOME $(id -u):$(id -G) > /tmp/app
USER 4242:50
RUN echo $HOME $(id -u):$(id -G) > /tmp/unknown
HEALTHCHECK NONE
STOPSIGNAL 9
ENTRYPOINT echo "$A"
ONBUILD RUN echo later
