//! What a logout does to a process under systemd-logind, and how to start one that outlives it.
//!
//! systemd ends processes by cgroup, so `setsid` does not protect them. Gateways and QEMUs share the cgroup of `serve`.

use std::{fs, path::Path};

use super::{program, wrapper::Wrapper};
use crate::api::ids;

/// Units whose names start with this hold nothing but nestkube.
const OWN_UNIT: &str = "nestkube";

/// The kind of systemd unit that holds a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    /// A login session's scope, as over ssh. It ends at logout only under logind's `KillUserProcesses`.
    Session,
    /// Another program's unit under the user's service manager, as in a desktop's terminal. It ends with the desktop.
    Application,
    /// nestkube's own unit under the user's service manager, which ends with the last session unless the user lingers.
    Own,
}

/// The service manager that is asked for a new scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Manager {
    System,
    User,
}

/// The login that a process belongs to.
#[derive(Clone, Debug)]
pub struct Login {
    unit: Unit,
    /// Who logged in. After sudo, that is not the process's user.
    user: String,
    kills_processes: bool,
    lingers: bool,
}

/// From the text of /proc/PID/cgroup: the id of the user who logged in, and the unit. `None` outside any login.
fn parse_cgroup(text: &str) -> Option<(u32, Unit)> {
    let hierarchy = |marker: &str| text.lines().find_map(|line| Some(line.split_once(marker)?.1));
    let path = hierarchy(":name=systemd:").or_else(|| hierarchy("0::"))?;
    let mut names = path.strip_prefix("/user.slice/user-")?.split('/');
    let user = names.next()?.strip_suffix(".slice")?.parse().ok()?;
    let unit = match names.next()? {
        name if name.starts_with("session-") => Unit::Session,
        _ if names.any(|name| name.starts_with(OWN_UNIT)) => Unit::Own,
        _ => Unit::Application,
    };
    Some((user, unit))
}

/// The value of `name` in the output of `loginctl show-...`, which leaves out empty ones.
fn property<'a>(properties: &'a str, name: &str) -> &'a str {
    properties.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap_or_default()
}

/// Whether logind ends what is left of `user`'s sessions, by the rules of logind.conf(5).
fn kills_processes(settings: &str, user: &str) -> bool {
    let lists = |users: &str| users.split(' ').any(|listed| listed == user);
    match (property(settings, "KillExcludeUsers"), property(settings, "KillOnlyUsers")) {
        ("", _) if user == "root" => false,
        (excluded, _) if lists(excluded) => false,
        (_, "") => property(settings, "KillUserProcesses") == "yes",
        (_, only) => lists(only),
    }
}

impl Login {
    /// `None` if no logout can end the process: it is a system service, or the machine has no systemd or logind.
    pub fn of(pid: u32) -> Option<Self> {
        // A container can see its host's cgroups, but not this folder.
        if !Path::new("/run/systemd/system").is_dir() {
            return None;
        }
        let (id, unit) = parse_cgroup(&fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?)?;
        let loginctl = |words: &[&str]| program::run(program::command("loginctl").args(words), "").ok();
        // Without a session's name, `show-session` shows logind's own settings.
        let (account, settings) = (loginctl(&["show-user", &id.to_string()])?, loginctl(&["show-session"])?);
        let (user, lingers) = (property(&account, "Name"), property(&account, "Linger") == "yes");
        Some(Self { unit, user: user.into(), kills_processes: kills_processes(&settings, user), lingers })
    }

    /// Whether the process must move to another unit to outlive a logout.
    pub fn must_change_unit(&self) -> bool {
        self.unit == Unit::Application || (self.unit == Unit::Session && self.kills_processes)
    }

    /// Where a new process should get a scope of its own. A session that is never killed is the safer place, since it
    /// needs no lingering.
    fn new_scope(&self, is_root: bool) -> Option<Manager> {
        match is_root {
            true if self.must_change_unit() || self.unit == Unit::Own => Some(Manager::System),
            false if self.must_change_unit() => Some(Manager::User),
            _ => None,
        }
    }

    /// The user who must enable lingering for the process to outlive a logout, once it is in the right unit.
    fn must_linger(&self, is_root: bool) -> Option<&str> {
        let is_under_user_manager = self.unit == Unit::Own || self.new_scope(is_root) == Some(Manager::User);
        (is_under_user_manager && !self.lingers).then_some(&self.user)
    }

    /// The advice to enable lingering, if that is needed.
    pub fn linger_advice(&self, is_root: bool) -> Option<String> {
        self.must_linger(is_root).map(|user| format!("run `loginctl enable-linger {user}`, with sudo if it is refused"))
    }
}

/// Extends `wrapper` so that its command gets a scope that no logout ends. `None` if this process's children need
/// none, or systemd refuses one.
pub fn in_own_scope(wrapper: Wrapper) -> Option<Wrapper> {
    let manager = Login::of(std::process::id())?.new_scope(rustix::process::geteuid().is_root())?;
    let scope = |wrapper: Wrapper| {
        let manager = if manager == Manager::System { "--system" } else { "--user" };
        // The scope of an earlier `serve` lasts as long as its VMs, so each needs a new name.
        let unit = format!("--unit={OWN_UNIT}-serve-{}", ids::random(4));
        let flags = [manager, &unit, "--scope", "--collect", "--quiet", "--no-ask-password"];
        // Delegation keeps systemd from stopping the whole scope when the kernel kills one QEMU for memory.
        // `OOMPolicy` would say so directly, but scopes have it only since systemd 253.
        let properties = ["--description=nestkube", "--property=Delegate=yes", "--property=TasksMax=infinity", "--"];
        wrapper.inside("systemd-run", flags.into_iter().chain(properties).map(String::from).collect())
    };
    scope(Wrapper::shell()).run(&["true"]).is_ok().then(|| scope(wrapper))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cgroup_names_the_login_and_the_kind_of_unit() {
        let (slice, apps) = ("/user.slice/user-1000.slice", "user@1000.service/app.slice");
        for (text, unit) in [
            (format!("0::{slice}/session-3.scope\n"), Some(Unit::Session)),
            (format!("0::{slice}/{apps}/app-org.gnome.Terminal.slice/vte-spawn-1.scope\n"), Some(Unit::Application)),
            (format!("0::{slice}/{apps}/nestkube-serve-1a2b.scope\n"), Some(Unit::Own)),
            (format!("8:pids:{slice}\n1:name=systemd:{slice}/session-c1.scope\n0::/\n"), Some(Unit::Session)),
            ("0::/system.slice/nestkube.service\n".into(), None),
            ("0::/\n".into(), None),
        ] {
            assert_eq!(parse_cgroup(&text), unit.map(|unit| (1000, unit)), "{text}");
        }
    }

    #[test]
    fn loginds_lists_of_users_override_its_switch() {
        for (settings, user, is_killed) in [
            ("KillUserProcesses=no", "ann", false),
            ("KillUserProcesses=yes", "ann", true),
            ("KillUserProcesses=yes", "root", false),
            ("KillExcludeUsers=bo ann\nKillUserProcesses=yes", "ann", false),
            ("KillExcludeUsers=ann\nKillUserProcesses=yes", "root", true),
            ("KillOnlyUsers=ann\nKillUserProcesses=no", "ann", true),
            ("KillOnlyUsers=anna\nKillUserProcesses=yes", "ann", false),
        ] {
            assert_eq!(kills_processes(settings, user), is_killed, "{settings} {user}");
        }
    }

    #[test]
    fn serve_leaves_a_unit_that_ends_at_logout_and_a_user_must_then_linger() {
        for (unit, kills_processes, is_root, scope, must_linger) in [
            (Unit::Session, false, false, None, false),
            (Unit::Session, false, true, None, false),
            (Unit::Session, true, false, Some(Manager::User), true),
            (Unit::Session, true, true, Some(Manager::System), false),
            (Unit::Application, false, false, Some(Manager::User), true),
            (Unit::Application, false, true, Some(Manager::System), false),
            (Unit::Own, true, false, None, true),
        ] {
            let login = Login { unit, user: "ann".into(), kills_processes, lingers: false };
            assert_eq!(login.new_scope(is_root), scope, "{login:?} {is_root}");
            assert_eq!(login.must_linger(is_root), must_linger.then_some("ann"), "{login:?} {is_root}");
            assert_eq!(Login { lingers: true, ..login }.must_linger(is_root), None);
        }
    }
}
