ARG RUST_IMAGE=default-rust
ARG PYTHON_IMAGE=default-python
# Any Debian-based image, such as rust:1.95-slim-bookworm or node:lts. Its toolchain stays, and our tools are added.
ARG BASE_IMAGE=${PYTHON_IMAGE}

# Dependabot reads an image only where FROM spells it out.
FROM rust:1.95-slim-bookworm AS default-rust
FROM python:3.14-slim-bookworm AS default-python

FROM ${PYTHON_IMAGE} AS python-tools
RUN python3 -m pip install --no-cache-dir --root-user-action=ignore --prefix /opt/tools uv ruff

FROM ${BASE_IMAGE} AS tools
USER root
# libnss-unknown gives a name to any UID that `--user` picks; whoami, ssh and Python's getpass need one.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
      ca-certificates curl fd-find git git-lfs jq libnss-unknown make patch procps ripgrep tree unzip zip \
      $(command -v python3 >/dev/null || echo python3 python3-venv) \
 && rm -rf /var/lib/apt/lists/* \
 && { command -v python >/dev/null || ln -s "$(command -v python3)" /usr/local/bin/python; } \
 && ln -sf /usr/bin/fdfind /usr/local/bin/fd \
 && ln -sf bash /bin/sh \
 && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
COPY --from=python-tools /opt/tools/bin/uv /opt/tools/bin/uvx /opt/tools/bin/ruff /usr/local/bin/

FROM ${RUST_IMAGE} AS build
WORKDIR /build
# Static, so that the fleet can put it into any image. The explicit target keeps the flag from build scripts.
ENV RUSTFLAGS="-C target-feature=+crt-static"
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && echo 'fn main() {}' > src/main.rs \
 && cargo build --release --locked --target "$(rustc --print host-tuple)"
COPY skills skills
COPY src src
# A release sets this to its own name, which `config` then prints.
ARG AGENT_WORKSPACE_IMAGE
# Each start applies all relocations, and packed ones are quicker to read. That needs glibc 2.36.
RUN touch src/main.rs \
 && cargo rustc --release --locked --target "$(rustc --print host-tuple)" --bin agent-workspace-mcp \
      -- -C link-arg=-Wl,-z,pack-relative-relocs \
 && cp target/*/release/agent-workspace-mcp /agent-workspace-mcp

FROM tools
ARG UID=1000
ARG GID=1000
# A volume that is mounted at /state takes this mode, so that any UID can use it.
RUN { getent group mcpuser >/dev/null || groupadd --non-unique --gid "$GID" mcpuser; } \
 && { getent passwd mcpuser >/dev/null \
   || useradd --non-unique --no-log-init --uid "$UID" --gid "$GID" --create-home --shell /bin/bash mcpuser; } \
 && chmod 755 /home/mcpuser \
 && install -d -o "$UID" -g "$GID" /workspace \
 && install -d -m 1777 /state
COPY --from=build /agent-workspace-mcp /app/agent-workspace-mcp
# uv would replace a host's .venv, and cannot hard-link from a cache on another mount. rustup cannot install what a
# rust-toolchain.toml asks for into a read-only image; RUST_VERSION is set by Rust's images, and else empty.
ENV AGENT_WORKSPACE_CONTAINER=1 \
    WORKSPACE_ROOT=/workspace \
    LANG=C.UTF-8 \
    PATH=/app:$PATH \
    RUSTUP_TOOLCHAIN=$RUST_VERSION \
    UV_PROJECT_ENVIRONMENT=.venv_container \
    UV_LINK_MODE=copy
LABEL org.opencontainers.image.title="agent-workspace-mcp" \
      org.opencontainers.image.description="An MCP server that gives an LLM agent a workspace to read, edit and run code in, with undo" \
      org.opencontainers.image.licenses="MIT"
USER mcpuser
WORKDIR /workspace
ENTRYPOINT ["/app/agent-workspace-mcp"]
