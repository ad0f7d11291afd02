//! Making `eval "$(nestkube up)"` fail unless `up` succeeds, and likewise for `start`, `fork` and `claim`.
//!
//! A shell drops the exit status of `$(...)` there. If the command printed nothing, the `eval` would succeed, and the
//! next kubectl would go to whichever cluster it went to before. A process that gets SIGKILL cannot print anything
//! more, so these commands print the failure first. The lines that they print on success undo it.

use std::io::IsTerminal;

use super::terminal;

/// The commands whose output is for `eval`.
pub const COMMANDS: [&str; 4] = ["up", "start", "fork", "claim"];
/// kubectl skips a kubeconfig that is missing, and then tries localhost or its Pod's cluster. A path that leads through
/// a file is an error instead.
pub const UNUSABLE_KUBECONFIG: &str = "/proc/version/nestkube-has-selected-no-cluster";

/// Prints a line of shell that fails, and makes every later kubectl fail. A terminal does not need it.
pub fn print_guard() {
    if !std::io::stdout().is_terminal() {
        let _ = terminal::verbatim(guard());
    }
}

/// `! true` fails as `false` does, but a shell under `set -e` still runs the lines that follow it.
fn guard() -> String {
    format!("export KUBECONFIG={UNUSABLE_KUBECONFIG}; ! true;\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::program;

    #[test]
    fn the_guard_stops_a_strict_shell_unless_the_lines_of_a_success_follow_it() {
        for shell in ["sh", "bash"] {
            let evaluate = |output: String| {
                let script = r#"eval "$1"; printf %s "$KUBECONFIG""#;
                program::run(program::command(shell).args(["-ec", script, shell, &output]), "").ok()
            };
            assert_eq!(evaluate(guard()), None, "{shell}");
            assert_eq!(evaluate(guard() + "export KUBECONFIG=new\n").as_deref(), Some("new"), "{shell}");
        }
    }
}
