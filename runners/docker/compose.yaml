# Postgres and the service; with --profile agent, an agent too. Secrets go in .env, beside this file.
name: perfwatch

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: perfwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one and put it in .env}
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=perfwatch]
      interval: 5s
      retries: 12
    networks: [database]
    volumes: ["database:/var/lib/postgresql/data"]

  migrate:
    build: &build
      context: ../..
      dockerfile: runners/docker/service.Dockerfile
    command: [migrate]
    environment: &database
      PERFWATCH_DATABASE_URL: postgresql://perfwatch@database/perfwatch
      PGPASSWORD: ${POSTGRES_PASSWORD}
    depends_on:
      database: {condition: service_healthy}
    networks: [database]

  service:
    build: *build
    restart: unless-stopped
    environment:
      <<: *database
      PERFWATCH_GIT_CREDENTIALS: ${PERFWATCH_GIT_CREDENTIALS:-}
    depends_on:
      migrate: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
    stop_grace_period: 60s
    ports: ["127.0.0.1:8000:8000"]
    networks: [default, database]
    volumes: ["mirrors:/cache"]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  agent:
    profiles: [agent]
    build:
      context: ../..
      dockerfile: runners/docker/agent.Dockerfile
    restart: unless-stopped
    command: [agent, --name, "compose-${GPU:-0}", --drain-seconds, "1500"]
    stop_grace_period: 30m
    environment:
      PERFWATCH_SERVER: http://service:8000
      PERFWATCH_TOKEN: ${PERFWATCH_TOKEN:-}
      PERFWATCH_GIT_CREDENTIALS: ${PERFWATCH_GIT_CREDENTIALS:-}
      PERFWATCH_LOCK_DIR: /locks
    depends_on:
      service: {condition: service_healthy}
    volumes:
      - cache:/cache
      - ${PERFWATCH_LOCK_DIR:-/tmp}:/locks # the host's, where `perfwatch compare` takes its turn
    shm_size: 8g
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${GPU:-0}"], capabilities: [gpu]}]

networks:
  database: {internal: true} # measured code cannot reach it

volumes:
  cache:
  database:
  mirrors:
