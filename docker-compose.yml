# A whole cluster on one machine: `docker compose up --build --wait`. See docs/operating/deploying.md.
#
# Its secrets are made at the first start. The services talk to each other in plain text.
name: regatta

x-environment: &environment
  REGATTA_SERVER: http://scheduler:7420
  REGATTA_PLAINTEXT: "true"
  REGATTA_LOG:
  REGATTA_LOG_FORMAT:
  OTEL_EXPORTER_OTLP_ENDPOINT:

x-service-environment: &service-environment
  <<: *environment
  REGATTA_LISTEN: 0.0.0.0:7420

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
  # The scheduler builds or pulls it for the others.
  pull_policy: never
  networks: [services]
  read_only: true
  tmpfs: [/tmp]
  entrypoint:
    - sh
    - -ec
    - |
      REGATTA_TOKEN=$$(cat /run/secrets/services/root-token)
      REGATTA_HOST_TOKEN=$$(cat /run/secrets/services/host-token)
      REGATTA_DATABASE_URL=postgres://regatta:$$(cat /run/secrets/services/postgres-password)@postgres/regatta
      export REGATTA_TOKEN REGATTA_HOST_TOKEN REGATTA_DATABASE_URL
      exec tini -- regatta "$$@"
    - regatta
  volumes: [&secrets "secrets:/run/secrets/services:ro"]

services:
  # Stores each secret that is given, and makes each that is neither given nor stored.
  secrets:
    image: ${REGATTA_SERVICES_IMAGE:-regatta:local}
    pull_policy: never
    user: "0"
    cap_drop: [ALL]
    network_mode: none
    environment:
      REGATTA_ROOT_TOKEN:
      REGATTA_HOST_TOKEN:
      POSTGRES_PASSWORD:
    working_dir: /run/secrets
    entrypoint:
      - sh
      - -ec
      - |
        keep() {
          if [ -n "$$2" ]; then printf %s "$$2" >"$$1"; fi
          [ -s "$$1" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$$1"
        }
        keep services/root-token "$$REGATTA_ROOT_TOKEN"
        keep services/host-token "$$REGATTA_HOST_TOKEN"
        keep services/postgres-password "$$POSTGRES_PASSWORD"
        cp services/host-token workers/
    volumes: [secrets:/run/secrets/services, worker-secrets:/run/secrets/workers]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: regatta
      POSTGRES_PASSWORD_FILE: /run/secrets/services/postgres-password
    networks: [services]
    volumes: [postgres:/var/lib/postgresql/data, *secrets]
    depends_on: &after-secrets
      secrets: { condition: service_completed_successfully }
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
      REGATTA_REDIS_URL: redis://redis:6379
      REGATTA_LEDGER_URL: http://ledger:7420
      REGATTA_PARENT_HOST_URL: http://parent-host:7420
      REGATTA_SCORING_URL: http://scoring:7420
    networks: [services, workers, clients]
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
    environment: *service-environment
    depends_on:
      postgres: { condition: service_healthy }

  scoring:
    <<: *service
    command: [serve, scoring]
    environment: *service-environment
    depends_on: *after-secrets

  ledger:
    <<: *service
    command: [serve, ledger]
    environment:
      <<: *service-environment
      REGATTA_BLOBS: /var/lib/regatta/blobs
    volumes: [ledger:/var/lib/regatta, *secrets]
    depends_on:
      postgres: { condition: service_healthy }

  console:
    <<: *service
    command: [serve, console]
    environment:
      <<: *service-environment
      REGATTA_CONSOLE_URL: ${REGATTA_CONSOLE_URL:-http://127.0.0.1:${REGATTA_CONSOLE_PORT:-7430}/}
      REGATTA_OIDC_ISSUER:
      REGATTA_OIDC_CLIENT_ID:
      REGATTA_OIDC_CLIENT_SECRET:
      REGATTA_OIDC_ALLOW:
      REGATTA_OIDC_SCOPES:
    networks: [clients]
    ports: ["127.0.0.1:${REGATTA_CONSOLE_PORT:-7430}:7420"]
    depends_on: &after-scheduler
      scheduler: { condition: service_healthy }

  # Only this container has the forge's credentials, and it runs no job.
  intake:
    <<: *service
    profiles: [intake]
    entrypoint: [tini, --, regatta]
    command: [intake]
    environment:
      <<: *environment
      REGATTA_TOKEN: ${REGATTA_INTAKE_TOKEN:-}
      REGATTA_INTAKE_REPOS:
      REGATTA_INTAKE_LABEL:
      REGATTA_INTAKE_MONTHLY_BUDGET:
      REGATTA_GITHUB_APP_ID:
      REGATTA_GITHUB_APP_KEY:
      GH_TOKEN:
      GH_HOST:
      GH_ENTERPRISE_TOKEN:
      GITLAB_TOKEN:
      GITLAB_HOST:
    healthcheck: { disable: true }
    networks: [clients]
    volumes: []
    depends_on: *after-scheduler

  # Mirrors and worktrees are a cache, which goes with the container. Jobs cannot read /run/secrets.
  worker-host:
    <<: *regatta
    image: ${REGATTA_WORKER_IMAGE:-regatta-worker:local}
    build: { context: ., target: worker }
    entrypoint:
      - sh
      - -ec
      - REGATTA_TOKEN=$$(cat /run/secrets/workers/host-token) exec tini -- regatta "$$@"
      - regatta
    command: [serve, worker-host]
    volumes: ["worker-secrets:/run/secrets/workers:ro"]
    deploy: { replicas: 2 }
    environment:
      <<: *environment
      REGATTA_CAPACITY: ${REGATTA_CAPACITY:-4}
      REGATTA_DRAIN_TIMEOUT: 10m
      ANTHROPIC_API_KEY:
      CODEX_API_KEY:
    # The drain, and a minute for stopped jobs to hand in their work.
    stop_grace_period: 11m
    networks: [workers]
    depends_on: *after-scheduler

networks:
  services: { internal: true }
  # Workers run other people's code. Of the cluster, they reach only the scheduler.
  workers: {}
  # The console and intake, which reach the scheduler, a provider and a forge.
  clients: {}

volumes:
  postgres: {}
  ledger: {}
  secrets: {}
  worker-secrets: {}
