FROM base AS source
RUN mkdir -p /in/below && echo made > /in/first && ln /in/first /in/second && ln /in/first /in/below/third

FROM base
COPY linked /context
COPY linked/second /alone
COPY --from=source /in /stage
COPY --from=source /in/below /part
COPY --from=source --chown=app /in /owned
COPY --from=source /in /replaced
COPY a.txt /replaced/second
COPY --from=source /in /edited
# Changing one name of an earlier step's link separates it from the others.
RUN echo more >> /edited/second && chmod 600 /edited/below/third
COPY --from=source /in /removed
RUN rm /removed/below/third
