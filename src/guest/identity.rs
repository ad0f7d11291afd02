//! How the agent recognises the guest program that belongs to it.

/// The program's file name on the host, beside `nestkube`. It is named after the DNS probe, its first job.
pub const FILE_NAME: &str = "nestkube-probe";

/// What `--version` prints. Raise the number when a script needs a command that the program did not have.
pub const VERSION: &str = concat!("nestkube-probe ", env!("CARGO_PKG_VERSION"), ", commands 1");
