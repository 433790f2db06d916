# Builds a release from a tag such as v0.2.0, and attaches its files to a draft on GitHub.
name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

env:
  DIST: cargo-dist@0.34.0
  RUST: 1.95.0

jobs:
  binaries:
    strategy:
      matrix:
        include:
          # A static binary can look up hosts only if its C library is glibc 2.34 or later.
          - { target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-15-intel }
          - { target: aarch64-apple-darwin, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install the tools
        run: |
          rustup default "$RUST"
          cargo install --locked "$DIST"
          pipx install maturin
          pipx install uv

      - name: Build
        run: .ci/release "$TARGET"

      - name: Install it, and run the demo
        run: .ci/install-from-wheel target/distrib/*.whl

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            target/distrib/*.tar.gz*
            target/distrib/*.whl
            target/distrib/*-dist-manifest.json

  draft:
    needs: binaries
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install the tools
        run: |
          rustup default "$RUST"
          cargo install --locked "$DIST"

      - uses: actions/download-artifact@v5
        with:
          path: target/distrib
          merge-multiple: true

      - name: Make the installers
        run: .ci/release

      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cd target/distrib
          test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package regatta | sed 's/.*[#@]//')"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes \
            ./*.tar.gz ./*.sha256 ./*.whl regatta-installer.sh regatta.rb sha256.sum
