FROM base AS parent
RUN mkdir /real && ln -s /real /link && mkdir -m 2777 /shared && chown other:staff /shared
WORKDIR first
WORKDIR second/../third/
COPY a.txt .
COPY a.txt ../up
COPY dir ./
WORKDIR /shared/by/root
WORKDIR /link/below
RUN pwd -P > physical
ENV PLACE="/from variable"
WORKDIR $PLACE/${UNSET:-default}
USER app:staff
WORKDIR /home/owned/by/user
RUN touch proof
WORKDIR /shared/by/user
WORKDIR /real
USER 4242
WORKDIR /numeric

FROM parent
WORKDIR inherited
COPY a.txt sub/
USER root
RUN rm -r /numeric
RUN pwd > /recreated
