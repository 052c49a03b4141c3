name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.15"]
    # Debian's Chromium is a plain package, where Ubuntu's is a snap.
    container:
      image: python:${{ matrix.python }}-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/cache@v4
        with:
          path: ~/.cache/gptmagic/models
          key: model-${{ hashFiles('gptmagic/models/local/**') }}
      - run: bash .ci/run
      - run: make demo

  desktop:
    strategy:
      fail-fast: false
      matrix:
        os: [windows-latest, macos-latest]
        ipykernel: ["6.31", "7"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    env:
      GPTMAGIC_MODEL_DIR: ${{ github.workspace }}/.venv-models
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: .venv-models
          key: model-${{ runner.os }}-${{ hashFiles('gptmagic/models/local/**') }}
      - run: python -m pip install --requirement requirements.lock --editable .
      - run: python -m pip install "ipykernel==${{ matrix.ipykernel }}.*"
      - run: python -m gptmagic.models.local
      - run: python -m pytest @tests/platforms/portable.txt
      - run: GPTMAGIC_YES=1 GPTMAGIC_REPLAY=1 python -m pytest --nbval-lax notebooks
