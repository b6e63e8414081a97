# UNTESTED: `docker compose config` accepts this file, but it has never been started.
# PostgreSQL, Mosquitto with TLS, and two workers. docs/guide/large-fleet.md has the steps.
name: edge-fewshot

x-ours: &ours
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  volumes:
    - home:/var/lib/edge-fewshot
    - ./tls:/tls:ro

x-worker: &worker
  <<: *ours
  command: >-
    run --ca-file /tls/ca.pem --public-url mqtts://${FLEET_HOST}:8883 --http 0.0.0.0:8080
  environment:
    BROKER_SERVER_BROKER: mqtts://${FLEET_HOST:?the name in the certificate}:8883
    # PostgreSQL has no certificate here, and this network does not leave the host.
    BROKER_SERVER_DATABASE: postgresql://fleet@postgres/fleet?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:?a random password}
  depends_on:
    postgres: { condition: service_healthy }
    mosquitto: { condition: service_started }
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8080/healthz')"]

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: fleet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: [database:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30

  configure:
    <<: *ours
    restart: "no"
    command: >-
      mosquitto --output /var/lib/edge-fewshot/mosquitto --listen 0.0.0.0:8883
      --cert-file /tls/server.pem --key-file /tls/server.key

  mosquitto:
    <<: *ours
    entrypoint: [mosquitto, -c, /var/lib/edge-fewshot/mosquitto/mosquitto.conf]
    depends_on:
      configure: { condition: service_completed_successfully }
    ports: ["8883:8883"]
    ulimits: { nofile: 131072 }
    networks:
      default: { aliases: ["${FLEET_HOST}"] }

  worker:
    <<: *worker
    ports: ["127.0.0.1:8080:8080"]

  more-workers: *worker

volumes:
  home:
  database:
