name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  # Nothing is published unless both architectures pass.
  test:
    uses: ./.github/workflows/ci.yml

  build:
    needs: test
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Check that the tag is the crate's version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Build, try and push the image, and take the static binary from it
        run: |
          image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH"
          docker build --tag "$image" \
            --build-arg "AGENT_WORKSPACE_IMAGE=${image%-*}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.version=${GITHUB_REF_NAME#v}" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "io.modelcontextprotocol.server.name=io.github.$GITHUB_REPOSITORY_OWNER/agent-workspace-mcp" .
          docker run --rm "$image" doctor
          docker push "$image"
          docker cp "$(docker create "$image"):/app/agent-workspace-mcp" .
          tar czf "agent-workspace-mcp-linux-$ARCH.tar.gz" agent-workspace-mcp LICENSE README.md
      - uses: actions/upload-artifact@v7
        with:
          name: binary-${{ matrix.arch }}
          path: "*.tar.gz"

  wheel:
    needs: test
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04, flags: -C target-feature=+crt-static }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm, flags: -C target-feature=+crt-static }
          - { target: aarch64-apple-darwin, runner: macos-latest, flags: "" }
    runs-on: ${{ matrix.runner }}
    env:
      RUSTUP_TOOLCHAIN: "1.95"
      RUSTFLAGS: ${{ matrix.flags }}
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Build the wheel, and try it outside the checkout
        run: |
          AGENT_WORKSPACE_IMAGE="ghcr.io/$(echo "$GITHUB_REPOSITORY" | tr '[:upper:]' '[:lower:]'):${GITHUB_REF_NAME#v}"
          export AGENT_WORKSPACE_IMAGE
          python3 -m venv "$RUNNER_TEMP/python"
          PATH=$RUNNER_TEMP/python/bin:$PATH
          pip install --constraint .ci/requirements.txt maturin
          # A static binary runs with any glibc.
          maturin build --release --locked --target "$TARGET" --compatibility manylinux2014 --auditwheel skip --out dist
          pip install dist/*.whl
          cd "$(mktemp -d)"
          agent-workspace-mcp call run_bash '{"command": "echo from a wheel"}' | grep -x 'from a wheel'
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.target }}
          path: dist/*.whl

  publish:
    needs: [build, wheel]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - uses: docker/login-action@v4
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Join the images, and publish the binaries with the registry entry
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          repository="ghcr.io/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          docker buildx imagetools create --tag "$repository:$version" --tag "$repository:latest" \
            "$repository:$version-amd64" "$repository:$version-arm64"
          jq --arg name "io.github.$GITHUB_REPOSITORY_OWNER/agent-workspace-mcp" \
            --arg version "$version" --arg image "$repository:$version" \
            '.name = $name | .version = $version | .packages[0].identifier = $image' deploy/server.json > dist/server.json
          (cd dist && sha256sum -- *.tar.gz *.whl > SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --generate-notes dist/*

  pypi:
    # The project must first be registered there, with this workflow as its trusted publisher.
    if: vars.PUBLISH_TO_PYPI == 'true'
    needs: publish
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: wheel-*
          path: dist
          merge-multiple: true
      - uses: pypa/gh-action-pypi-publish@release/v1
