name: test

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions: {}

jobs:
  test:
    name: test
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      - name: Install the workflow linters # the runner has conda, but not the micromamba that .ci/run would use
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix .casewatch/linters --override-channels \
            --channel conda-forge actionlint shellcheck
      - run: bash .ci/run
