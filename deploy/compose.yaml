# The fleet behind a bearer token, at http://localhost:8000/mcp. docs/teams.md has the rest.
#
#   export MCP_BEARER_TOKEN=$(openssl rand -hex 32)
#   docker compose -f deploy/compose.yaml up -d
name: agent-workspace-mcp
services:
  fleet:
    build: ..
    image: agent-workspace-mcp
    command: fleet
    environment:
      MCP_TRANSPORT_MODE: streamable-http
      MCP_HOST: 0.0.0.0
      MCP_AUTH_MODE: bearer
      MCP_BEARER_TOKEN: ${MCP_BEARER_TOKEN:?set it to a long random text}
      MCP_PUBLIC_URL: ${MCP_PUBLIC_URL:-}
      MCP_LOG_FORMAT: json
    # Plain HTTP, so only for this machine and a TLS proxy on it.
    ports:
      - 127.0.0.1:${MCP_PORT:-8000}:8000
    volumes:
      # Whoever can use this socket is root on the host. Sandboxes never get it.
      - /var/run/docker.sock:/var/run/docker.sock
      - state:/state
    # The socket's owner, since the number of its group differs from host to host.
    user: "0:0"
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    # MCP_DRAIN_GRACE_S, and time to remove the transient sandboxes.
    stop_grace_period: 90s
    healthcheck:
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:8000/healthz"]
      interval: 30s
    logging:
      driver: json-file
      options: { max-size: 10m, max-file: "3" }

volumes:
  state:
