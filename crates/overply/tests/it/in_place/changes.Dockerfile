# Every way to change a file that a quick look would miss, and every way to move one.
FROM base AS first
COPY . /src
RUN mkdir -p /d/inner /gone/deep /shared && chmod 2775 /shared && chgrp 50 /shared && cd /d \
    && for name in same-size tick owner mode attribute renamed replaced kept linked; do echo old >$name; done \
    && echo inner >inner/file && echo deep >/gone/deep/file && ln -s same-size link && mkfifo pipe \
    && echo top >/top && echo etc >/etc/own && touch -d @1000000000 * && echo two >one && ln one two
RUN echo new >/d/tick
RUN cd /d && echo new >same-size && touch -d @1000000000 same-size && echo NEW >/top
RUN cd /d && chown 5:6 owner && chmod 4711 mode && setfattr -n user.note -v hello attribute && mv renamed /etc/moved
RUN cd /d && rm replaced && echo new >replaced && touch -d @1000000000 replaced && ln linked linked-too && rm two
RUN mv /src/big /big && mv /d/inner /outer && rm -r /gone && mkdir /gone && ln -sf tick /d/link && rm /etc/own
RUN chown -R 7:7 /big && rm /d/pipe && mkdir /d/pipe && rm -r /outer && echo file >/outer && mknod /null c 1 3
COPY small /shared/
RUN stat -c '%n %u %g %a' /shared /shared/* / /etc >/seen && ls / /etc | grep -v -e builds -e base -e kaniko -e hostname >>/seen

FROM base AS second
RUN test ! -e /d && test ! -e /top && echo second >/second

FROM first
COPY --from=second /second /second
USER app
RUN test "$(cat /d/tick /top /second /etc/moved | xargs)" = "new NEW second old" && id >/tmp/id && echo out >/dev/stdout
