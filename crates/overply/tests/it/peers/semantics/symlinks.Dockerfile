FROM base AS source
COPY . /in
RUN ln -s /in/dir /absolute && ln -s ../../../in/a.txt /in/links/above

FROM base
# A named link is followed inside its source; links in a directory are kept.
COPY links /kept
COPY links/file links/chain links/absolute links/escaping /followed/
COPY links/dir /directory
COPY links/dir/sub/two /through/
COPY links/fil* /matched/
COPY --from=source /absolute /stage/directory
COPY --from=source /absolute/one /in/links/above /stage/

RUN mkdir -p /real/a /real/b /real/c /real/d /over && echo old > /real/file \
    && ln -s /real/a /absolute && ln -s real/b /relative && ln -s ../../../real/c /escaping \
    && ln -s /real/file /to-file && ln -s /real/made /dangling && ln -s /real/file /over/one \
    && mkdir /onto && echo file > /onto/chain && mkdir /inside && ln -s /real/d /inside/a.txt
# Links in the destination are followed inside the image.
COPY a.txt /absolute
COPY dir /relative
COPY a.txt /escaping/deeper/
COPY a.txt /to-file
COPY a.txt /dangling
# A link among the copied names is replaced, and replaces.
COPY dir /over
COPY links /onto
COPY a.txt /inside/
