FROM base AS source
COPY modes /modes
RUN chown -R other:staff /modes && chmod 4755 /modes/setuid

FROM base
COPY modes /context
COPY --from=source /modes /stage
COPY --from=source /modes/private /stage-private/below
COPY --from=source /modes/setuid /stage-file/
COPY --chown=app modes /name
COPY --chown=other a.txt /primary-group/parents/
COPY --chown=42 dir /number/parents
COPY --chown=app:50 links /links
COPY --chown=7:staff dir /home
COPY --chmod=640 a.txt /etc/
COPY --chown=app --chmod=711 dir /var
RUN echo 'late:x:77:88::/:/bin/sh' >> /etc/passwd
COPY --chown=late a.txt /late
USER app
COPY a.txt /still-roots/
