//! What `eval "$(nestkube up)"` runs if `up` fails, and likewise for `fork` and `claim`.
//!
//! A shell drops the status of `$(...)` there. With no output the `eval` would succeed, and the next kubectl would go
//! to whichever cluster it went to before.

use std::io::IsTerminal;

use super::terminal;

/// The commands whose output is for `eval`.
pub const COMMANDS: [&str; 3] = ["up", "fork", "claim"];
/// kubectl skips a kubeconfig that is missing, and then tries localhost or its Pod's cluster. A path that leads through
/// a file is an error instead.
pub const UNUSABLE_KUBECONFIG: &str = "/proc/version/nestkube-has-failed";

/// Prints shell commands that fail, and make every later kubectl fail. A terminal does not need them.
pub fn print_failure() {
    if !std::io::stdout().is_terminal() {
        let _ = terminal::verbatim(format!("export KUBECONFIG={UNUSABLE_KUBECONFIG}\nfalse\n"));
    }
}

/// Makes a signal such as that of `timeout` a failure too. It has a task of its own, since an image build blocks.
pub fn fail_when_stopped() {
    if !std::io::stdout().is_terminal() {
        tokio::spawn(async {
            crate::serve::stopped().await;
            print_failure();
            std::process::exit(1)
        });
    }
}
