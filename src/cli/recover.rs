//! `nestkube recover`.

use std::path::PathBuf;

use super::{Result, Target, fail, terminal};
use crate::serve::restore::{self, Restored, Source};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The backup [default: the newest intact backup of `serve`]
    file: Option<PathBuf>,
    /// Use no backup. Every cluster is forgotten: its VMs and gateway are stopped, and its disks are kept.
    #[arg(long, conflicts_with = "file")]
    empty: bool,
}

pub async fn run(target: &Target, Arguments { file, empty }: Arguments) -> Result {
    if target.named()?.is_some() {
        return fail("only the embedded host API can be restored; leave out --kubeconfig and --context");
    }
    let source = if empty { Source::Empty } else { file.map_or(Source::Newest, Source::File) };
    let Restored { backup, kept } = restore::run(&target.folders, source).await?;
    let outcome = backup.map_or("The host API is empty".into(), |backup| format!("Restored {}", backup.display()));
    terminal::result(format!(
        "{outcome}.\nThe replaced data and a link to every disk are in {}. Remove that once your clusters are as you want them.\n\
         Start `nestkube serve` again, or run `nestkube up NAME`.\n",
        kept.display()
    ))
}
