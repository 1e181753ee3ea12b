# A broker and the phone app behind one HTTPS address. docs/external-broker.md has the steps.
name: mship

services:
  mosquitto:
    image: eclipse-mosquitto:2.0
    restart: unless-stopped
    volumes:
      - ./mosquitto/mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - ./mosquitto/acl:/mosquitto/config/acl:ro
      - mosquitto:/mosquitto/data

  # Writes the app's files for Caddy, and exits.
  app:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: [app, export, /app]
    network_mode: none
    volumes:
      - app:/app

  caddy:
    image: caddy:2
    restart: unless-stopped
    depends_on:
      app:
        condition: service_completed_successfully
      mosquitto:
        condition: service_started
    environment:
      DOMAIN: ${DOMAIN:?set DOMAIN to the name of this server}
    ports:
      - "80:80"
      - "443:443"
    volumes:
      - ./Caddyfile:/etc/caddy/Caddyfile:ro
      - app:/srv/app:ro
      - caddy:/data

volumes:
  app:
  caddy:
  mosquitto:
