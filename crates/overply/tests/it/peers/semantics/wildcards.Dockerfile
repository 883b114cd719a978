FROM base AS source
COPY . /in

FROM base
COPY *.txt /star/
COPY ?.txt /single
COPY [a-b]*.txt /class/
COPY [^a]*.txt /negated/
COPY */one /last-wins/
COPY */sub /directories/
COPY dir/* /flattened/
COPY **/two /no-recursion/
COPY */*/t* /two-levels/
COPY ["odd [[]1]/*", "/escaped/"]
COPY a.txt nothing* ignore? /some/
COPY nothing* /none/
COPY *.txt /home
COPY --from=source /in/*/one in/.h* /stage/
