FROM python:3.13-slim AS build

# Such as "mysql,otel".
ARG EXTRAS=""

RUN python -m venv /opt/treadle
ENV PATH=/opt/treadle/bin:$PATH
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY migrations migrations
COPY app app
RUN --mount=type=cache,target=/root/.cache/pip pip install -c constraints.txt ".${EXTRAS:+[$EXTRAS]}"


FROM python:3.13-slim

RUN useradd --uid 10001 --create-home treadle && install -d -o treadle -g treadle -m 700 /data
COPY --from=build /opt/treadle /opt/treadle
ENV PATH=/opt/treadle/bin:$PATH PYTHONUNBUFFERED=1 TREADLE_DATA_DIR=/data
# By number, so that Kubernetes can tell that it is not root.
USER 10001
WORKDIR /srv
VOLUME /data
EXPOSE 8000

HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import os, http.client as h; c = h.HTTPConnection('127.0.0.1', int(os.getenv('PORT') or 8000)); c.request('GET', '/ready'); exit(c.getresponse().status != 200)"]

CMD ["treadle", "serve", "--host", "0.0.0.0"]
