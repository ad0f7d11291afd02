name: Test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true
jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-kvm]
    steps:
      - uses: actions/checkout@v5
        with:
          # The KVM tier builds the first release from the history.
          fetch-depth: 0
          persist-credentials: false
      - run: make ${{ matrix.target }}
