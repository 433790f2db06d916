# A whole cluster on one machine: `docker compose up --build --wait`. See docs/deploying.md.
#
# The three secrets have development defaults, which are public, and the services talk in plain
# text. Before you run work that you do not trust, or share the machine, set REGATTA_ROOT_TOKEN,
# REGATTA_HOST_TOKEN and POSTGRES_PASSWORD.
name: regatta

x-root-token: &root-token ${REGATTA_ROOT_TOKEN:-development-root-token}
x-host-token: &host-token ${REGATTA_HOST_TOKEN:-development-host-token}
x-database: &database postgres://regatta:${POSTGRES_PASSWORD:-development}@postgres/regatta

x-environment: &environment
  REGATTA_SERVER: http://scheduler:7420
  REGATTA_PLAINTEXT: "true"
  REGATTA_LOG:
  REGATTA_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-service-environment: &service-environment
  <<: *environment
  REGATTA_LISTEN: 0.0.0.0:7420
  REGATTA_TOKEN: *root-token

x-checks: &checks
  interval: 3s
  timeout: 3s
  retries: 10
  start_period: 30s

x-regatta: &regatta
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges]
  healthcheck:
    <<: *checks
    test: [CMD, regatta, health, "127.0.0.1:7421"]

x-service: &service
  <<: *regatta
  image: ${REGATTA_SERVICES_IMAGE:-regatta:local}
  # The scheduler builds or pulls it for all four.
  pull_policy: never
  networks: [services]
  read_only: true
  tmpfs: [/tmp]

services:
  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: regatta
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-development}
    networks: [services]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      <<: *checks
      # Over TCP, since the server that initialises the database answers on the socket only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, regatta]

  redis:
    image: ${REDIS_IMAGE:-redis:7.2}
    restart: unless-stopped
    # The queues are refilled from PostgreSQL, so nothing is saved.
    command: [redis-server, --save, "", --appendonly, "no", --protected-mode, "no"]
    networks: [services]
    healthcheck:
      <<: *checks
      test: [CMD, redis-cli, -e, ping]

  scheduler:
    <<: *service
    build: { context: ., target: runtime }
    pull_policy: missing
    command: [serve, scheduler]
    environment:
      <<: *service-environment
      REGATTA_HOST_TOKEN: *host-token
      REGATTA_DATABASE_URL: *database
      REGATTA_REDIS_URL: redis://redis:6379
      REGATTA_LEDGER_URL: http://ledger:7420
      REGATTA_PARENT_HOST_URL: http://parent-host:7420
      REGATTA_SCORING_URL: http://scoring:7420
    networks: [services, workers]
    ports: ["127.0.0.1:${REGATTA_PORT:-7420}:7420"]
    # Also the order of stopping, in reverse: workers drain while all of these still run.
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }
      ledger: { condition: service_healthy }
      parent-host: { condition: service_healthy }
      scoring: { condition: service_healthy }

  parent-host:
    <<: *service
    command: [serve, parent-host]
    environment:
      <<: *service-environment
      REGATTA_DATABASE_URL: *database
    depends_on:
      postgres: { condition: service_healthy }

  scoring:
    <<: *service
    command: [serve, scoring]
    environment: *service-environment

  ledger:
    <<: *service
    command: [serve, ledger]
    environment:
      <<: *service-environment
      REGATTA_DATABASE_URL: *database
      REGATTA_BLOBS: /var/lib/regatta/blobs
    volumes: [ledger:/var/lib/regatta]
    depends_on:
      postgres: { condition: service_healthy }

  # No volume: mirrors and worktrees are a cache, which goes with the container.
  worker-host:
    <<: *regatta
    image: ${REGATTA_WORKER_IMAGE:-regatta-worker:local}
    build: { context: ., target: worker }
    command: [serve, worker-host]
    deploy: { replicas: 2 }
    environment:
      <<: *environment
      REGATTA_TOKEN: *host-token
      REGATTA_CAPACITY: ${REGATTA_CAPACITY:-4}
      REGATTA_DRAIN_TIMEOUT: 10m
      ANTHROPIC_API_KEY:
      CODEX_API_KEY:
    # The drain, and a minute for stopped jobs to hand in their work.
    stop_grace_period: 11m
    networks: [workers]
    depends_on:
      scheduler: { condition: service_healthy }

networks:
  services: { internal: true }
  # Workers run other people's code. Of the cluster, they reach only the scheduler.
  workers: {}

volumes:
  postgres: {}
  ledger: {}
