# PostgreSQL, the API and two workers. Set POSTGRES_PASSWORD first: see docs/scaling.md.

x-leafpath: &leafpath
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 30s  # requests get 20 s to finish, and then the worker gets 5 s
  depends_on:
    postgres:
      condition: service_healthy
  env_file:  # any other LEAFPATH_* and AWS_* variables
    - path: .env
      required: false
  environment:
    LEAFPATH_DATABASE_URL: ${LEAFPATH_DATABASE_URL:-postgresql://leafpath@postgres/leafpath}
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    LEAFPATH_STORAGE_URL: ${LEAFPATH_STORAGE_URL:-file:///files}

services:
  api:
    <<: *leafpath  # the image brings its health check
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - data:/data
      - files:/files

  worker:
    <<: *leafpath
    command: worker
    deploy:
      replicas: 2
    volumes:
      - files:/files
    healthcheck:
      # A worker touches its file at each heartbeat.
      test: find /data/workers -type f -mmin -1 | grep -q .
      interval: 10s
      start_period: 120s

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: leafpath
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username leafpath
      interval: 5s
      start_period: 60s

volumes:
  data:
  database:
  files:
