//! The guest program runs in the nodes, as its own small binary (main.rs). The library shares only these parts of it.

pub mod identity;

pub mod probe {
    pub mod protocol;
}
