# Runs the tests that need no servers on macOS, where `.ci/run` can only check that they compile.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: macos-latest
    timeout-minutes: 90
    env:
      CARGO_INCREMENTAL: 0
      CARGO_PROFILE_DEV_DEBUG: false
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Install Rust
        run: rustup default 1.95.0

      - name: Try the sandbox
        run: |
          cargo build --locked
          target/debug/regatta doctor --skip-checks --json >"$RUNNER_TEMP/doctor.json" || true
          jq --exit-status '.findings[] | select(.subject == "sandbox") | debug | .status == "ok"' "$RUNNER_TEMP/doctor.json"

      - name: Test
        run: cargo test --locked --no-fail-fast
