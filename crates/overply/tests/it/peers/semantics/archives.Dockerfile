FROM base
RUN mkdir -m 700 /existing /existing/top && echo old > /existing/top/file && echo stays > /existing/top/stays \
    && chown -R app /existing && mkdir /real && ln -s real /link
ADD plain.tar /plain
ADD plain.tar /existing/
ADD dotted.tgz /dotted/
ADD disguised.bin /by-content/
ADD parentless.tar /parentless/
ADD plain.tar /link
ADD text.gz fake.tar /not-archives/
ADD plain.* a.txt dir /mixed/
COPY plain.tar /copied/
WORKDIR /relative
ADD plain.tar .
