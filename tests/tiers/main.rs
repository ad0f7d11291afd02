//! The test tiers that need real programs. The Makefile runs them through scripts/in-namespace.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod api;
mod cluster;
mod conformance;
mod host;
mod kvm;
mod long;
mod support;
