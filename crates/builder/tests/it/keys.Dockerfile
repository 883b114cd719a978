# Each stage has one step: the key of a second would depend on the random id of the first's execution.
FROM scratch AS empty

FROM scratch AS workdir
USER 5:6
WORKDIR /app

FROM scratch AS copy
COPY file dir /to/

FROM scratch AS copy-flags
COPY --chown=1:2 --chmod=u+x,g=u,o-rX --exclude=*.log --parents dir/./sub dir/*.txt /to

FROM scratch AS copy-link
COPY --link --from=empty / /to

FROM scratch AS add
ADD --chmod=750 file <<END /to/
"é"	\
END

FROM scratch AS run
ARG NAME=value
USER 5
RUN --network=none --mount=type=secret,id=sh,target=/bin/sh,mode=0755,required true

FROM scratch AS run-script
RUN --mount=type=secret,id=sh,target=/bin/sh,mode=0755 <<END
#!/bin/sh
END

FROM scratch AS run-mounts
RUN --network=host --mount=type=secret,id=sh,target=/bin/sh,mode=0755 --mount=type=secret,id=other,env=OTHER \
    --mount=type=ssh,uid=3,gid=4 --mount=type=tmpfs,target=/tmp,size=1000 --mount=type=tmpfs,target=/ro,ro \
    --mount=type=cache,target=/shared --mount=type=cache,target=/locked,id=mine,sharing=locked,uid=1,gid=2,mode=0700 \
    --mount=type=cache,target=/private,sharing=private,ro,from=scratch \
    --mount=source=file,target=/file --mount=from=empty,target=/empty,rw ["/bin/sh"]
