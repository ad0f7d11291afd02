//! The command line. Results go to standard output, and progress and messages to standard error.

mod apply;
mod archive;
mod artifacts;
mod bundle;
mod check;
mod confirmed;
mod copies;
mod cp;
mod doctor;
mod down;
mod egress;
mod eval;
mod fault;
mod help;
mod image;
mod inspect;
mod kind;
mod kubeconfig;
mod listing;
mod load;
mod manifests;
mod naming;
mod node;
mod pools;
mod power;
mod preflight;
mod progress;
mod recover;
mod resize;
mod roles;
mod schema;
mod service;
mod shell;
mod snapshots;
mod target;
mod terminal;
mod up;
mod wait;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{
    api::{cluster::PowerState, crd, reference, text::printable},
    gateway,
    host::{self, Context, launcher, socket_dir},
    k8s,
};
use target::Target;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Host(#[from] host::Error),
    #[error(transparent)]
    Client(#[from] k8s::Error),
    #[error("{}", k8s::describe(.0))]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Image(#[from] crate::image::Error),
    #[error(transparent)]
    Serve(#[from] crate::serve::Error),
    #[error(transparent)]
    Agent(#[from] crate::agent::Error),
    /// A failure whose message names the cause and what to do next.
    #[error("{0}")]
    Failed(String),
}

type Result<T = (), E = Error> = std::result::Result<T, E>;

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Failed(message.into()))
}

/// Fails on Ctrl-C or SIGTERM instead of ending the process, so that the caller can clean up.
async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        done = work => done,
        () = crate::serve::stopped() => fail("interrupted"),
    }
}

/// Multi-node Kubernetes clusters of real VMs, with DNS proved healthy.
#[derive(Debug, Parser)]
#[command(name = "nestkube", version)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten, next_help_heading = "Global options")]
    target: target::Options,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Create or update a cluster, and wait until it is Ready.
    Up(up::Arguments),
    /// Like `up`, and also start a cluster that is stopped or hibernated.
    Start(up::Arguments),
    /// Shut a cluster's nodes down, and keep their disks.
    Stop(power::Arguments),
    /// Save a cluster's memory to disk, and stop its VMs.
    Hibernate(power::Arguments),
    /// Change the number of a cluster's nodes.
    Scale(resize::Scale),
    /// Upgrade a cluster's Kubernetes, by at most one minor version.
    Upgrade(resize::Upgrade),
    /// Delete a cluster with its NodePools and its claim, and wait until they are gone.
    #[command(visible_alias = "delete")]
    Down(down::Arguments),
    /// Capture a cluster's memory and disks, while it keeps running.
    Snapshot(copies::Snapshot),
    /// List and delete snapshots, and move them between hosts.
    #[command(subcommand)]
    Snapshots(snapshots::Command),
    /// Start a copy of a snapshot or of a running cluster, and wait until it is Ready.
    Fork(copies::Fork),
    /// Put a cluster back to a snapshot. Its kubeconfig and ports stay.
    Restore(snapshots::Restore),
    /// Take a cluster from a pool, and print the shell commands that select it. `claim list` lists the claims.
    Claim(pools::Claim),
    /// List the pools of ready clusters.
    #[command(subcommand)]
    Pool(pools::Listing),
    /// List the clusters.
    List(listing::List),
    /// Show a cluster's nodes and conditions.
    Status(inspect::Status),
    /// Print a cluster's admin kubeconfig: outside a host cluster, the external one if there is one.
    Kubeconfig(kubeconfig::Arguments),
    /// Show where a cluster's Services are reached.
    #[command(subcommand)]
    Service(service::Command),
    /// Put a container image on every node, also those that are added later, and print its names.
    Load(load::Arguments),
    /// Open a root shell on a node.
    #[command(visible_alias = "ssh")]
    Shell(shell::Arguments),
    /// Run a command as root on a node.
    Exec(node::Exec),
    /// Copy a file or a folder to or from a node.
    Cp(cp::Arguments),
    /// Break a node's power, network, disks or clock, and heal it again.
    #[command(subcommand)]
    Fault(fault::Command),
    /// Show a node's console, task logs and journal.
    Logs(node::Logs),
    /// Check this host, and say how to fix each problem.
    Doctor,
    /// Replace the embedded host API's data by a backup. No disk is destroyed.
    Recover(recover::Arguments),
    /// Check the installation in a host API.
    #[command(subcommand)]
    Check(check::Command),
    /// Build and list node images, and move them between hosts.
    #[command(subcommand)]
    Image(image::Command),
    /// Print the script with which a shell completes nestkube's commands.
    Completion { shell: clap_complete::Shell },
    /// Print the CustomResourceDefinitions.
    Crds,
    /// Run operator and agent in the foreground, on the embedded host API unless --kubeconfig or --context names another.
    Serve(roles::Serve),
    /// Run the operator alone.
    Operator(roles::Operator),
    /// Run this host's agent alone.
    Agent(roles::Agent),
    #[command(hide = true)]
    ApiReference,
    #[command(hide = true)]
    Launch,
    #[command(hide = true)]
    Attend { socket_dir: PathBuf },
    #[command(hide = true)]
    Gateway(gateway::Arguments),
}

impl Command {
    /// Whether the command's output is for `eval`.
    fn selects_a_cluster(&self) -> bool {
        match self {
            Self::Up(arguments) | Self::Start(arguments) => !arguments.dry_run,
            Self::Claim(arguments) => arguments.listing.is_none(),
            other => matches!(other, Self::Fork(_)),
        }
    }
}

pub fn main() -> ExitCode {
    let mut grammar = help::grouped(Cli::command());
    let parsed = grammar.try_get_matches_from_mut(std::env::args_os()).and_then(|it| Cli::from_arg_matches(&it));
    let Cli { command, target } = parsed.unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|word| eval::COMMANDS.iter().any(|command| word == *command)) {
            eval::print_guard();
        }
        error.exit()
    });
    let Some(command) = command else {
        return grammar.print_help().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    };
    if command.selects_a_cluster() {
        eval::print_guard();
    }
    match run(command, target) {
        Ok(status) => status,
        Err(error) => {
            eprintln!("error: {}", printable(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, target: target::Options) -> Result<ExitCode> {
    // The launcher and the gateway enter namespaces, which must happen before any thread starts.
    // The process that waits in a Pod needs no threads.
    match &command {
        Command::Launch => return Ok(launcher::run().map(|()| ExitCode::SUCCESS)?),
        Command::Gateway(arguments) => match gateway::run(arguments)? {},
        Command::Attend { socket_dir } => {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().doing("start")?;
            return Ok(runtime.block_on(socket_dir::attend(socket_dir)).map(|()| ExitCode::SUCCESS)?);
        }
        _ => {}
    }
    if matches!(command, Command::Operator(_)) {
        limit_heap_growth();
    }
    let _ = std::sync::Arc::unwrap_or_clone(k8s::tls::provider()).install_default();
    let runtime = tokio::runtime::Runtime::new().doing("start threads")?;
    let status = runtime.block_on(dispatch(command, Target::new(target)?));
    // Work that blocks, such as a copy of an image, is safe to cut short.
    runtime.shutdown_background();
    status
}

/// Configures glibc's allocator for a small resident size. Must be called before any thread starts.
///
/// By default each thread gets a heap of its own, and memory that one frees is of no use to the others. The lower
/// threshold returns large blocks, such as a page of metrics, to the kernel.
fn limit_heap_growth() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [(libc::M_ARENA_MAX, 1), (libc::M_MMAP_THRESHOLD, 128 << 10)] {
        // SAFETY: no other thread runs yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

fn completion(shell: clap_complete::Shell) -> Vec<u8> {
    let all = Cli::command();
    // The generator would offer the hidden commands too.
    let offered = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut shown = clap::Command::new("nestkube").args(all.get_arguments()).subcommands(offered);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut shown, "nestkube", &mut script);
    script
}

async fn dispatch(command: Command, target: Target) -> Result<ExitCode> {
    match command {
        Command::Up(arguments) => up::run(&target, arguments, None).await?,
        Command::Start(arguments) => up::run(&target, arguments, Some(PowerState::Running)).await?,
        Command::Stop(arguments) => power::run(&target, arguments, PowerState::Stopped).await?,
        Command::Hibernate(arguments) => power::run(&target, arguments, PowerState::Hibernated).await?,
        Command::Scale(arguments) => resize::scale(&target, arguments).await?,
        Command::Upgrade(arguments) => resize::upgrade(&target, arguments).await?,
        Command::Down(arguments) => down::run(&target, arguments).await?,
        Command::Snapshot(arguments) => copies::snapshot(&target, arguments).await?,
        Command::Fork(arguments) => copies::fork(&target, arguments).await?,
        Command::Snapshots(command) => snapshots::run(&target, command).await?,
        Command::Restore(arguments) => snapshots::restore(&target, arguments).await?,
        Command::Claim(arguments) => pools::claim(&target, arguments).await?,
        Command::Pool(pools::Listing::List(arguments)) => pools::list(&target, arguments).await?,
        Command::Cp(arguments) => cp::run(&target, arguments).await?,
        Command::Fault(command) => fault::run(&target, command).await?,
        Command::List(arguments) => inspect::list(&target, arguments).await?,
        Command::Status(arguments) => inspect::status(&target, arguments).await?,
        Command::Kubeconfig(arguments) => kubeconfig::run(&target, arguments).await?,
        Command::Service(command) => service::run(&target, command).await?,
        Command::Load(arguments) => load::run(&target, arguments).await?,
        Command::Shell(arguments) => return shell::run(&target, arguments).await,
        Command::Completion { shell } => terminal::result(completion(shell))?,
        Command::Exec(arguments) => return node::exec(&target, arguments).await,
        Command::Logs(arguments) => return node::logs(&target, arguments).await,
        Command::Doctor => doctor::run(&target).await?,
        Command::Recover(arguments) => recover::run(&target, arguments).await?,
        Command::Check(command) => check::run(&target, command).await?,
        Command::Image(command) => image::run(&target, command)?,
        Command::Crds => terminal::result(crd::yaml().or_else(|error| fail(error.to_string()))?)?,
        Command::ApiReference => terminal::result(reference::markdown())?,
        Command::Serve(arguments) => roles::serve(&target, arguments).await?,
        Command::Operator(arguments) => roles::operator(&target, arguments).await?,
        Command::Agent(arguments) => roles::agent(&target, arguments).await?,
        Command::Launch | Command::Attend { .. } | Command::Gateway(_) => {
            unreachable!("handled before the runtime started")
        }
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    /// clap itself checks this only in a debug build.
    #[test]
    fn no_command_has_an_argument_twice() {
        let mut commands = vec![super::Cli::command()];
        while let Some(command) = commands.pop() {
            let mut seen = BTreeSet::new();
            for argument in command.get_arguments() {
                assert!(seen.insert(argument.get_id()), "{} has {} twice", command.get_name(), argument.get_id());
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
