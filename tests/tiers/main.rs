//! The test tiers that need real programs. `make test` and `make test-long` run them through scripts/in-namespace.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod api;
mod cluster;
mod conformance;
mod host;
mod long;
mod support;
