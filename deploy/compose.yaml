# Three nodes, PostgreSQL and nginx, for a bucket of your own. It has not been run; see docs/fleet.md.
#   docker compose up --build --detach
#   docker compose exec gateway tapegate token add platform --role operator
services:
  gateway:
    build: ..
    deploy: { replicas: 3 }
    restart: unless-stopped
    stop_grace_period: 60s
    volumes: [data:/var/lib/tapegate] # they may share one
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      HANGAR_GATEWAY_URL: ${GATEWAY_URL:-http://127.0.0.1:8788}
      TAPEGATE_DATABASE: postgresql://tapegate@postgres/tapegate
      PGPASSWORD: ${PGPASSWORD:?choose a password for the database}
      TAPEGATE_OUTBOX: ${TAPEGATE_OUTBOX:?such as s3://my-bucket/tapegate}
      # These are passed on if they are set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_REGION:
      AWS_ENDPOINT_URL:
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
      GEMINI_API_KEY:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: tapegate
      POSTGRES_PASSWORD: ${PGPASSWORD}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=tapegate]
      interval: 2s
      retries: 30
  balancer:
    image: nginx:stable
    restart: unless-stopped
    depends_on: [gateway]
    volumes: [./nginx.conf:/etc/nginx/nginx.conf:ro]
    ports: ["127.0.0.1:8788:8788", "127.0.0.1:8789:8789"]
volumes:
  data:
  postgres:
