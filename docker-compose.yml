# Copy .env.example to .env and fill in its two secrets, then:
#   docker compose up --build --wait --scale worker=3
# For Prometheus and Grafana too, see docs/monitoring.md.

x-orderclock: &orderclock
  image: orderclock
  pull_policy: never # `migrate` builds it
  env_file:
    - path: .env
      required: false
  environment:
    ORDERCLOCK_API_KEYS: ${ORDERCLOCK_API_KEYS:?set it in .env, as .env.example shows}
    ORDERCLOCK_READ_KEYS: ${ORDERCLOCK_READ_KEYS:-}
    ORDERCLOCK_DATABASE_URL: ${ORDERCLOCK_DATABASE_URL:-postgresql://orderclock@postgres:5432/orderclock}
    ORDERCLOCK_REDIS_URL: ${ORDERCLOCK_REDIS_URL:-redis://redis:6379/0}
    # Outside the URL, so that no character in it needs escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-long-running: &long-running
  <<: *orderclock
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: &schema-and-timers
    migrate:
      condition: service_completed_successfully
    # Not service_healthy: orders are taken and ended while Redis is away.
    redis:
      condition: service_started

# Compose asks for a `:?` variable whatever the profile, so these check their secrets as they start.
x-monitoring: &monitoring
  profiles: [monitoring]
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Podman splits a probe's arguments at spaces, so they have none.
x-probe: &probe
  interval: 5s
  timeout: 3s
  retries: 3
  start_period: 30s

services:
  postgres:
    image: postgres:18
    restart: unless-stopped
    # The default of 100 connections would cap --scale at a handful of workers.
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    environment:
      POSTGRES_USER: orderclock
      POSTGRES_DB: orderclock
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, as .env.example shows}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      <<: *probe
      # Over TCP, since the image's first-run setup already answers on the unix socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, orderclock]

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --save, "", --maxmemory-policy, noeviction]
    volumes: ["redis:/data"]
    healthcheck:
      <<: *probe
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *orderclock
    build:
      context: .
      args:
        EXTRAS: ${EXTRAS:-}
    command: [migrate]
    depends_on:
      postgres:
        condition: service_healthy

  api:
    <<: *long-running
    command: [api, --host, 0.0.0.0, --port, "8000"]
    ports: ["${API_ADDRESS:-127.0.0.1:8000}:8000"]
    depends_on:
      <<: *schema-and-timers
      worker: # so that a plain `up` keeps the order of an upgrade too
        condition: service_started
    healthcheck:
      <<: *probe
      test:
        - CMD
        - python
        - -c
        - __import__("urllib.request").request.urlopen("http://127.0.0.1:8000/readyz")

  # No published port and no container name, so that any number can run.
  worker:
    <<: *long-running
    command: [worker, --host, 0.0.0.0, --port, "8001"]
    healthcheck:
      <<: *probe
      test:
        - CMD
        - python
        - -c
        - __import__("urllib.request").request.urlopen("http://127.0.0.1:8001/healthz")

  # It waits for no service: it has most to say when they are down.
  prometheus:
    <<: *monitoring
    image: prom/prometheus:v3.5.0
    entrypoint: [sh, /etc/prometheus/start]
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    environment:
      ORDERCLOCK_READ_KEYS: ${ORDERCLOCK_READ_KEYS:-}
    ports: ["127.0.0.1:9090:9090"] # it has no sign-in
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    read_only: true
    tmpfs: [/tmp]

  # No data volume: all that it shows comes from deploy/grafana, and a new password takes effect.
  grafana:
    <<: *monitoring
    image: grafana/grafana:12.1.0
    entrypoint:
      - sh
      - -c
      - ': "$${GF_SECURITY_ADMIN_PASSWORD:?set GRAFANA_PASSWORD in .env}" && exec /run.sh'
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_SECURITY_SECRET_KEY: ${GRAFANA_PASSWORD:-}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/orderclock.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  postgres:
  redis:
  prometheus:
