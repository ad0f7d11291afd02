//! Tests on real VMs that are too slow for every change. `make test-long` runs them.

mod action;
mod branches;
mod clusters;
mod crashes;
mod everyday;
mod forks;
mod guest_program;
mod health;
mod host_cluster;
mod impairments;
mod installs;
mod limits;
mod many_hosts;
mod placement;
mod power_cuts;
mod production;
mod recipes;
mod shrinking;
mod stop_and_repair;
mod survival;
mod tutorial;
mod unusual;
mod upgrade_from_release;
