//! `nestkube shell`.

use std::{
    io::{IsTerminal, stdin, stdout},
    process::ExitCode,
};

use rustix::termios::{self, OptionalActions, Termios};
use tokio::signal::unix::{SignalKind, signal};

use super::{
    Result, Target, fail,
    naming::NodeName,
    node::{self, Nodes},
    unless_interrupted,
};
use crate::{api::ids, host::Context};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    node: NodeName,
    /// A command line for the node's shell to run instead, as with ssh. `exec` passes its words on unchanged.
    #[arg(last = true)]
    command: Vec<String>,
}

/// Usage: TERM ROWS COLUMNS ID. `script` creates the terminal, and its path is stored under ID for [`RESIZE`].
const WITH_TERMINAL: &str = r#"cd /root && mkdir -p /run/nestkube/shells
export HOME=/root SHELL=/bin/bash TERM=xterm rows=$2 columns=$3 mark=/run/nestkube/shells/$4
compgen -G "/usr/share/terminfo/*/$1" >/dev/null && TERM=$1
trap 'rm -f "$mark"' EXIT
script --quiet --return --command 'stty rows $rows cols $columns; tty >$mark; exec bash --login' /dev/null"#;
const WITHOUT_TERMINAL: &str = "cd /root && HOME=/root exec bash --login";
/// Usage: ROWS COLUMNS ID.
const RESIZE: &str = r#"stty -F "$(<"/run/nestkube/shells/$3")" rows "$1" cols "$2""#;

/// Keeps the terminal in raw mode, so that every key reaches the node. Dropping it restores the settings.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> Result<Self> {
        let before = termios::tcgetattr(stdin()).doing("read the terminal's settings")?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw).doing("set up the terminal")?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = termios::tcsetattr(stdin(), OptionalActions::Now, &self.0);
    }
}

/// The terminal's rows and columns.
fn size() -> [String; 2] {
    let size = termios::tcgetwinsize(stdin()).ok().filter(|size| size.ws_row > 0);
    size.map_or([24, 80], |size| [size.ws_row, size.ws_col]).map(|count| count.to_string())
}

pub async fn run(target: &Target, Arguments { node, command }: Arguments) -> Result<ExitCode> {
    let host = target.connect().await?;
    let (name, node) = node.resolve(&host).await?;
    let nodes = Nodes::of(&host, &name).await?;
    if !command.is_empty() {
        let words = ["env", "--chdir=/root", "HOME=/root", "bash", "--login", "-c", &command.join(" ")];
        return nodes.attach(&node, words.map(String::from).into()).await;
    }
    let (input, output) = (tokio::io::stdin(), tokio::io::stdout());
    if !stdin().is_terminal() || !stdout().is_terminal() {
        return node::show(nodes.stream(&node, &["bash", "-c", WITHOUT_TERMINAL], input, output).await?);
    }
    let (id, term, [rows, columns]) = (ids::random(8), std::env::var("TERM").unwrap_or_default(), size());
    let mut changes = signal(SignalKind::window_change()).doing("follow the terminal's size")?;
    let resizing = async {
        while changes.recv().await.is_some() {
            let [rows, columns] = size();
            let _ = nodes.exec(&node, &["bash", "-c", RESIZE, "resize", &rows, &columns, &id]).await;
        }
    };
    let command = ["bash", "-c", WITH_TERMINAL, "shell", &term, &rows, &columns, &id];
    let raw = RawMode::enter()?;
    let ended = tokio::select! {
        ended = unless_interrupted(nodes.stream(&node, &command, input, output)) => ended,
        () = resizing => fail("cannot follow the terminal's size"),
    };
    drop(raw);
    node::show(ended?)
}
