FROM python:3.12-slim as python-base
ENV PYTHONDONTWRITEBYTECODE=1 PYTHONUNBUFFERED=1 VIRTUAL_ENV=/opt/venv
ENV PATH="$VIRTUAL_ENV/bin:$PATH"

FROM python-base as builder
RUN python -m venv $VIRTUAL_ENV
RUN --mount=type=cache,target=/root/.cache/pip \
    --mount=type=bind,source=requirements.txt,target=requirements.txt \
    pip install -r requirements.txt

FROM python-base
ARG APP_HOME=/srv/app
ARG UID=10001
ARG DEBIAN_FRONTEND=noninteractive
RUN apt-get update && apt-get install -y --no-install-recommends libpq5 \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
RUN groupadd -g 990 django && useradd -u "${UID}" -g django -m django
COPY --from=builder $VIRTUAL_ENV $VIRTUAL_ENV
COPY --chown=django:django ./docker/entrypoint /entrypoint
RUN sed -i 's/\r$//g' /entrypoint
RUN chmod +x /entrypoint
WORKDIR ${APP_HOME}
COPY . .
RUN chown -R django:django ${APP_HOME} && chmod -R g=u ${APP_HOME}
USER django
RUN DATABASE_URL="" python manage.py collectstatic --noinput
VOLUME ["${APP_HOME}/media"]
EXPOSE 8000/tcp
STOPSIGNAL SIGINT
ENTRYPOINT ["/entrypoint"]
CMD gunicorn --bind 0.0.0.0:${PORT:-8000} src.main
