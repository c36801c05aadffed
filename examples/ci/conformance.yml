# One job for each locked release on each system, merged into one matrix. See docs/pinning.md.
name: conformance

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      sessions: ${{ steps.list.outputs.sessions }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install nox
      - id: list
        run: |
          sessions=$(nox --list --json --tags releases |
            jq --compact-output '[.[] | select(.name == "conformance") | .session]')
          echo "sessions=$sessions" >> "$GITHUB_OUTPUT"

  check:
    needs: list
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        session: ${{ fromJSON(needs.list.outputs.sessions) }}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install nox
      # nox logs to stderr, so stdout is just the JSON.
      - run: nox --session "$SESSION" -- --format json > "results-$NUMBER.json"
        env:
          SESSION: ${{ matrix.session }}
          NUMBER: ${{ strategy.job-index }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: results-${{ strategy.job-index }}
          path: results-*.json
          overwrite: true

  report:
    needs: check
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - run: registry report results/*.json --format markdown >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() }}
        run: registry report results/*.json --format html > matrix.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: matrix
          path: matrix.html
          overwrite: true
