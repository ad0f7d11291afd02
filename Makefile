# `make up` and `make test` work on a fresh Debian or Ubuntu machine. In those, only `make prepare` uses the network.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)

TARGET := $(or $(CARGO_TARGET_DIR),target)
NESTKUBE := $(TARGET)/release/nestkube
# Everything is built once, in one profile.
BUILD := --release --locked
# Tests that boot VMs or make networks run in namespaces of their own, and one at a time.
ISOLATED := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=scripts/in-namespace
TIERS := $(ISOLATED) cargo test $(BUILD) --offline --test tiers -- --test-threads 1 --nocapture
SCRIPTS := .ci/run $(wildcard scripts/*) $(shell find src -name '*.sh')

.PHONY: up down prepare test check test-long container-image dist bench generate
.NOTPARALLEL:

## Create the sample cluster.
up: prepare
	$(NESTKUBE) up -f config/samples/localcluster.yaml

## Delete every cluster, and stop the background `serve`.
down:
	$(NESTKUBE) down --all

## Install what is missing, and build nestkube, its tests and the node images.
prepare:
	@scripts/install-packages $(NESTKUBE)
	@scripts/unpack-test-servers $(TARGET)/servers
	cargo fetch --locked
	cargo build $(BUILD) --bins --tests --examples
	@$(TARGET)/release/examples/fetch-test-tools $(TARGET)/servers
	$(NESTKUBE) image build >/dev/null
	$(NESTKUBE) image build --kubernetes-version v1.33.4 >/dev/null

## Formatting, lints, and generated files that are out of date.
check: prepare
	cargo fmt --check
	cargo clippy --locked --offline --all-targets -- --deny warnings
	shellcheck $(SCRIPTS)
	scripts/generate $(NESTKUBE) $(TARGET)/servers/helm4 --check
	for helm in helm3 helm4; do $(TARGET)/servers/$$helm lint --strict --quiet --kube-version 1.33.0 charts/nestkube || exit; done

## The checks, and the unit, api, host and cluster tiers. ONLY=name picks some of the last three.
## Each tier gets new namespaces. The api and host tiers run side by side, and the cluster tier has the machine to itself.
test: check
	$(ISOLATED) cargo test $(BUILD) --offline --lib --bins --test project
	$(if $(ONLY),,echo api:: host:: | xargs --max-args 1 --max-procs 2 env $(TIERS) --skip long::)
	$(TIERS) --skip long:: $(or $(ONLY),cluster::)

## The tests that are too slow for `make test`. ONLY=name picks some.
test-long: container-image
	scripts/prepare-long-tests $(NESTKUBE) $(TARGET)/servers
	$(TIERS) $(or $(ONLY),long::)

## Build the Dockerfile with buildah, on base images made from Debian's packages. This uses the network.
container-image: prepare
	scripts/build-container-image $(TARGET)/container/nestkube.tar

## Pack a .deb and an archive that need no Rust, into target/dist.
dist:
	@scripts/install-packages $(NESTKUBE)
	cargo build $(BUILD) --bins
	scripts/dist $(TARGET)/release $(TARGET)/dist

## Measure what docs/performance.md reports. ONLY=name picks one benchmark.
bench: prepare
	$(ISOLATED) cargo bench --locked --offline $(addprefix --bench ,$(or $(ONLY),cold_start baseline running forks scale))

## Write the CRDs, the API reference, the chart's copies and the kustomize base.
generate: prepare
	scripts/generate $(NESTKUBE) $(TARGET)/servers/helm4
