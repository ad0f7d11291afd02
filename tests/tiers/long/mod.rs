//! Tests on real VMs that are too slow for every change. `make test-long` runs them.

mod clusters;
mod forks;
mod health;
mod host_cluster;
mod installs;
mod many_hosts;
mod stop_and_repair;
mod survival;
mod tutorial;
mod unusual;
