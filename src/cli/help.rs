//! The help of `nestkube` itself, with its commands grouped by job. clap would show them in one list.

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Run clusters", &["up", "start", "stop", "hibernate", "scale", "upgrade", "down"]),
    ("Use a cluster", &["list", "status", "kubeconfig", "service", "load"]),
    ("Work on a node", &["shell", "exec", "cp", "logs", "fault"]),
    ("Copy and hand out clusters", &["snapshot", "snapshots", "fork", "restore", "pool", "claim"]),
    ("Look after a host", &["doctor", "image", "recover", "completion"]),
    ("Run nestkube as a service", &["serve", "operator", "agent", "check", "crds"]),
];

pub fn grouped(root: Command) -> Command {
    let (heading, literal) = (*root.get_styles().get_header(), *root.get_styles().get_literal());
    let line = |command: &Command| {
        let names = Vec::from_iter([command.get_name()].into_iter().chain(command.get_visible_aliases())).join(", ");
        format!("  {literal}{names:14}{literal:#}{}\n", command.get_about().unwrap_or_default())
    };
    let group = |(title, names): (&str, &[&str])| {
        let lines = String::from_iter(names.iter().filter_map(|name| root.find_subcommand(name)).map(line));
        format!("{heading}{title}:{heading:#}\n{lines}\n")
    };
    let groups = GROUPS.map(group).concat();
    root.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Global options:{heading:#}\n{{options}}\n\n\
         `nestkube up` creates a first cluster. `nestkube help COMMAND` describes a command.\n"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let root = crate::cli::Cli::command();
        let mut shown = Vec::from_iter(root.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name()));
        let mut grouped = super::GROUPS.map(|(_, names)| names).concat();
        shown.sort();
        grouped.sort();
        assert_eq!(grouped, shown);
    }
}
