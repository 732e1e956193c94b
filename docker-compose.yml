services:
  leafpath:
    build: .  # the image brings its health check
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Without it, the first start makes a key: docker compose exec leafpath cat admin.key
      LEAFPATH_ADMIN_KEY: ${LEAFPATH_ADMIN_KEY:-}
    volumes:
      - data:/data

volumes:
  data:
