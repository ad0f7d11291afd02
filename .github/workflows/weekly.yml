name: Conformance
on:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    outputs:
      versions: ${{ steps.versions.outputs.list }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: target/dist
      - id: versions
        run: |
          list=$(scripts/upstream-conformance versions)
          echo "list=$list" >>"$GITHUB_OUTPUT"
  conformance:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        version: ${{ fromJSON(needs.build.outputs.versions) }}
        cni: [builtin, flannel, calico, cilium]
    env:
      VERSION: ${{ matrix.version }}
      CNI: ${{ matrix.cni }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: scripts/upstream-conformance manifest "$VERSION" "$CNI" >cluster.yaml
      - uses: ./
        with:
          release: dist
          config: cluster.yaml
          flags: --wait-for ControlPlaneReady
      - run: scripts/upstream-conformance run "$VERSION" "$CNI" report
      - if: failure()
        run: mkdir -p report && nestkube logs --bundle report/bundle.tar.gz
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.version }}-${{ matrix.cni }}
          path: report
