FROM base
RUN for name in kept file-into merged; do mkdir -m 2770 /$name /$name/sub && chown -R app:staff /$name; done \
    && echo old > /merged/one && echo stays > /merged/sub/stays \
    && echo old > /replaced && chown app /replaced && chmod 700 /replaced
# An existing directory keeps its attributes; a new one does not take the source's.
COPY dir /kept
COPY dir /new/nested
COPY dir/ /slash/
COPY dir/. /dot/.
COPY dir other /merged/
COPY dir/empty /empty
COPY a.txt /file-into
# New directories inherit a parent's set-gid bit and, without an owner, its group.
COPY a.txt /file-into/made/deep/
COPY --chown=7:8 dir /file-into/owned
COPY a.txt /replaced
COPY a.txt /as/file
COPY a.txt /up/../down//x/../
COPY a.txt/ /source-slash
COPY /a.txt ../../dir/one dir/sub/../one /confined/
COPY ["b c.txt", "dir/sub", "/with space/"]
COPY dir/sub /
