name: nestkube
description: Gives the job a Kubernetes cluster of real VMs, and sets KUBECONFIG.
inputs:
  config:
    description: A manifest, a folder of them, or a kind config.
  flags:
    description: Flags of `nestkube up`, such as `--nodes 3 --memory 3g`. With `pool`, those of `nestkube claim`.
  prepare:
    description: Bash commands that set a new cluster up. A cached snapshot is taken after them.
  cache:
    description: Whether to keep a snapshot in the job's cache, and start from it. It holds the cluster's keys and Secrets.
    default: "false"
  cache-key:
    description: Any text. When it changes, the cached snapshot is made anew.
  snapshot:
    description: A snapshot in a registry to start from.
  pool:
    description: A LocalClusterPool to claim the cluster from.
  host-kubeconfig:
    description: For `pool`, the text of a kubeconfig for its host API.
  release:
    description: The URL or the folder of the release's files. The default is the release of this action's own version.
runs:
  using: composite
  steps:
    - name: Install nestkube
      shell: bash
      env:
        NESTKUBE_CI_RELEASE: ${{ inputs.release }}
        NESTKUBE_CI_POOL: ${{ inputs.pool }}
        RELEASES: ${{ github.server_url }}/${{ github.action_repository }}/releases/download
      run: |
        version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$GITHUB_ACTION_PATH/Cargo.toml")
        NESTKUBE_CI_RELEASE=${NESTKUBE_CI_RELEASE:-$RELEASES/v$version} "$GITHUB_ACTION_PATH/scripts/ci-cluster" install
    - name: Name the cached snapshot
      id: key
      if: inputs.cache == 'true'
      shell: bash
      env:
        NESTKUBE_CI_CONFIG: ${{ inputs.config }}
        NESTKUBE_CI_FLAGS: ${{ inputs.flags }}
        NESTKUBE_CI_PREPARE: ${{ inputs.prepare }}
        NESTKUBE_CI_CACHE_KEY: ${{ inputs.cache-key }}
      run: |
        digest=$("$GITHUB_ACTION_PATH/scripts/ci-cluster" cache-key)
        echo "key=nestkube-$digest" >>"$GITHUB_OUTPUT"
        echo "folder=$RUNNER_TEMP/nestkube-cache" >>"$GITHUB_OUTPUT"
    - id: restored
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        key: ${{ steps.key.outputs.key }}
        path: ${{ steps.key.outputs.folder }}
    - name: Start the cluster
      shell: bash
      env:
        NESTKUBE_CI_CONFIG: ${{ inputs.config }}
        NESTKUBE_CI_FLAGS: ${{ inputs.flags }}
        NESTKUBE_CI_PREPARE: ${{ inputs.prepare }}
        NESTKUBE_CI_CACHE_KEY: ${{ inputs.cache-key }}
        NESTKUBE_CI_CACHE_DIR: ${{ steps.key.outputs.folder }}
        NESTKUBE_CI_SNAPSHOT: ${{ inputs.snapshot }}
        NESTKUBE_CI_POOL: ${{ inputs.pool }}
        NESTKUBE_CI_HOST_KUBECONFIG: ${{ inputs.host-kubeconfig }}
      run: '"$GITHUB_ACTION_PATH/scripts/ci-cluster" start'
    - if: inputs.cache == 'true' && steps.restored.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        key: ${{ steps.key.outputs.key }}
        path: ${{ steps.key.outputs.folder }}
