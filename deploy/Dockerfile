# UNTESTED: this image has never been built. From the source folder:
#   docker build --file deploy/Dockerfile --tag edge-fewshot .
FROM python:3.12-slim-bookworm

# Mosquitto is here for compose.yaml, where it must be the user who owns the password file.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends mosquitto \
    && rm -r /var/lib/apt/lists/* \
    && useradd --system --uid 1883 --create-home --home-dir /var/lib/edge-fewshot fleet

RUN --mount=type=bind,target=/source pip install --no-cache-dir "/source[postgres]"

USER fleet
ENV BROKER_SERVER_HOME=/var/lib/edge-fewshot OPENBLAS_NUM_THREADS=1 PYTHONUNBUFFERED=1
VOLUME /var/lib/edge-fewshot
ENTRYPOINT ["broker-server"]
CMD ["--help"]
