# This workflow has passed actionlint, and has not yet been run on GitHub.
name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # Everything, with real agents and a browser. .ci/run is written for Debian.
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: python:3.13-bookworm
      # The real agents run in a network namespace that has only loopback.
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN
    steps:
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  # The install, and the tests that need no agent and no browser.
  other-systems:
    strategy:
      fail-fast: false
      matrix:
        system: [macos-latest, windows-latest]
        python: ["3.12", "3.13"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: ${{ matrix.python }}
      - run: uv sync --locked
      - run: uv run python scripts/check_install.py
      # With CI=true, a test that skips would fail.
      - run: CI=false uv run pytest -n auto
        env:
          PYTHONUTF8: "1" # The tests read their own files without naming an encoding.
