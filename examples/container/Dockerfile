FROM python:3.13-slim
COPY pyproject.toml README.md /opt/revl/
COPY src /opt/revl/src
RUN pip install --no-cache-dir /opt/revl

COPY examples/container/revl.toml /app/
WORKDIR /app
USER nobody
ENV ADDRESS=0.0.0.0 REVL_STATE_DIR=/tmp/revl
EXPOSE 8000
HEALTHCHECK CMD ["revl", "status", "--ready"]
ENTRYPOINT ["revl", "boot", "--foreground", "--yes"]
