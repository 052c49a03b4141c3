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
      - uses: actions/cache@v4
        with:
          path: ~/.cache/gptmagic/models
          key: model-${{ hashFiles('gptmagic/models/local/**') }}
      - run: bash .ci/run
      - run: make demo
