# The binaries are linked against the first image's C library, so the second must be of the same Debian release.
# Where buildah has no registry to search for short names, give it full ones with --build-arg.
ARG BUILD_IMAGE=rust:1.95-slim-trixie
ARG RUNTIME_IMAGE=debian:trixie-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
COPY Cargo.toml Cargo.lock ./
# Cargo must find every target that Cargo.toml names without a path, even one that it does not build.
COPY benches benches
COPY src src
# Cargo goes by file times, and a changed source may be older than the cached build, hence the touch.
RUN --mount=type=cache,id=nestkube-registry,target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=nestkube-target,target=/build/target,sharing=locked \
    touch src/lib.rs src/main.rs src/guest/main.rs \
    && cargo build --release --locked --bins \
    && install -m 755 -t /usr/local/bin target/release/nestkube target/release/nestkube-probe

FROM ${RUNTIME_IMAGE}
# Before the binaries, so that a new nestkube leaves this large layer as it is.
# Two emulators and skopeo's network plugins are never run, and would be a quarter of the image.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        qemu-system-x86 qemu-utils passt nftables iproute2 util-linux skopeo ca-certificates \
    && apt-get clean \
    && rm -rf /var/lib/apt/lists/* /usr/lib/cni /usr/bin/qemu-system-i386 /usr/bin/qemu-system-x86_64-microvm
# The agent delivers nestkube-probe to the nodes.
COPY --from=build /usr/local/bin/nestkube /usr/local/bin/nestkube-probe /usr/local/bin/
LABEL org.opencontainers.image.title="nestkube" \
      org.opencontainers.image.description="A Kubernetes operator that runs multi-node clusters of real VMs" \
      org.opencontainers.image.licenses="Apache-2.0"
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["nestkube"]
