# `make up` and `make test` work on a fresh Debian or Ubuntu machine. Each target does its downloads first, in its
# `prepare` step, and the rest works offline.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
# Make would expand a $ in this regular expression.
unexport FOCUS

TARGET := $(or $(CARGO_TARGET_DIR),target)
NESTKUBE := $(TARGET)/release/nestkube
# Everything is built once, in one profile.
BUILD := --release --locked
# Tests that boot VMs or make networks run in namespaces of their own, and one at a time.
ISOLATED := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=scripts/in-namespace
TIERS := $(ISOLATED) cargo test $(BUILD) --offline --test tiers -- --test-threads 1 --nocapture
# Keeps ONLY=name from picking the tests that have a target of their own.
NOT_IN_TEST := --skip long:: --skip kvm:: --skip conformance::
# The api and host tiers in four parts, of which only the first boots VMs.
WITHOUT_VMS := $(addprefix host::,egress host_access installs network private_ports sleep takeover throughput tunnel)
SHARDS := 'host:: $(addprefix --skip ,$(WITHOUT_VMS))' '$(WITHOUT_VMS)' api::c 'api:: --skip api::c'
# 20 ms by the clock of a host that is slowed ten times.
KVM_TIER := NESTKUBE_TEST_ROUND_TRIP_MS=200 $(TIERS)
# The commit whose stored data the KVM tier opens. tests/tiers/kvm/mod.rs names it too.
RELEASE := 1591576
SCRIPTS := .ci/run $(wildcard scripts/* config/debian/* config/release/*) $(shell find src -name '*.sh')

.PHONY: up down prepare-up prepare unit check test test-long prepare-kvm test-kvm test-kvm-chart conformance
.PHONY: container-image dist bench generate
.NOTPARALLEL:

## Create the sample cluster.
up: prepare-up
	$(NESTKUBE) up -f config/samples/localcluster.yaml

## Delete the sample cluster, and stop the background `serve` unless it has others.
down:
	$(NESTKUBE) down demo --ignore-not-found --stop-serve

## Install what `make up` lacks, and build nestkube and its node image.
prepare-up:
	@scripts/install-packages run $(NESTKUBE)
	cargo build $(BUILD) --bins
	$(NESTKUBE) image build >/dev/null

## The same, and also the tests, their servers and clients, and the node image that upgrades start from.
## One cargo run builds nestkube and its tests side by side.
prepare:
	@scripts/install-packages test $(NESTKUBE)
	@scripts/unpack-test-servers $(TARGET)/servers
	@scripts/install-python-clients $(TARGET)/servers
	cargo fetch --locked
	cargo build $(BUILD) --bins --tests --examples
	@scripts/build-static $(TARGET)
	@$(TARGET)/release/examples/fetch-test-tools $(TARGET)/servers
	$(NESTKUBE) image build >/dev/null
	$(NESTKUBE) image build --kubernetes-version v1.33.4 >/dev/null

## The unit tests, which need no root, node image or network. ONLY=name picks some.
unit:
	@scripts/install-packages unit
	cargo test $(BUILD) --lib --bins --test project -- $(ONLY)

## Formatting, lints, and generated files that are out of date.
check: prepare
	cargo fmt --check
	cargo clippy --locked --offline --all-targets -- --deny warnings
	shellcheck $(SCRIPTS)
	$(TARGET)/servers/actionlint .github/workflows/*.yml
	scripts/generate $(NESTKUBE) $(TARGET)/servers/helm4 --check
	for helm in helm3 helm4; do $(TARGET)/servers/$$helm lint --strict --quiet --kube-version 1.33.0 charts/nestkube || exit; done

## The checks, and the unit, api, host and cluster tiers. ONLY=name runs the tests of that name, and nothing else.
## Each tier gets new namespaces. The SHARDS run side by side, since they mostly wait, and the cluster tier has the machine to itself.
test: $(if $(ONLY),prepare,check unit)
	$(if $(ONLY),,printf '%s\n' $(SHARDS) | xargs --max-lines=1 --max-procs 0 env $(TIERS) $(NOT_IN_TEST))
	$(TIERS) $(NOT_IN_TEST) $(or $(ONLY),cluster::)

## The tests that are too slow for `make test`. ONLY=name picks some.
test-long: container-image
	scripts/prepare-long-tests $(NESTKUBE) $(TARGET)/servers
	scripts/build-release $(RELEASE) $(TARGET)/kvm/release-$(RELEASE)
	cd $(TARGET)/kvm/release-$(RELEASE) && NESTKUBE_CACHE_DIR=$$PWD/cache ./nestkube image build >/dev/null
	$(TIERS) --skip kvm:: --skip conformance:: $(or $(ONLY),long::)

## Build the KVM tier's host, and get what it is given: the .deb, the release's nestkube and three QEMUs.
prepare-kvm: prepare
	scripts/build-kvm-host $(TARGET)/kvm/host
	scripts/unpack-qemus $(TARGET)/kvm/qemus
	scripts/build-release $(RELEASE) $(TARGET)/kvm/release-$(RELEASE)
	scripts/dist $(TARGET)/static $(TARGET)/kvm/dist

## The KVM tier. ONLY=name picks some of its tests.
test-kvm: prepare-kvm
	$(KVM_TIER) --skip kvm::chart:: $(or $(ONLY),kvm::)

## The chart under a real kubelet, on KVM.
test-kvm-chart: container-image
	$(KVM_TIER) kvm::chart::

## Kubernetes' own conformance tests, on a fork of the sample. FOCUS=regex picks some.
conformance: export NESTKUBE_TEST_FOCUS := $(value FOCUS)
conformance: prepare
	scripts/build-conformance $(TARGET)/conformance
	$(TIERS) conformance::

## Build the Dockerfile with buildah, on base images made from Debian's packages. This uses the network.
container-image: prepare
	scripts/build-container-image $(TARGET)/container/nestkube.tar

## Pack a release into target/dist. scripts/dist lists its files, and the variables that say where it is published.
dist:
	@scripts/install-packages unit
	scripts/build-static $(TARGET)
	scripts/dist $(TARGET)/static $(TARGET)/dist

## Measure what docs/performance.md reports. ONLY=name picks one benchmark.
bench: prepare
	$(ISOLATED) cargo bench --locked --offline $(addprefix --bench ,$(or $(ONLY),cold_start baseline running ports forks scale))

## Write the CRDs, the API reference, the chart's copies and the kustomize base.
generate: prepare
	scripts/generate $(NESTKUBE) $(TARGET)/servers/helm4
