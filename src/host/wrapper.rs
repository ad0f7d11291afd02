//! Running a program through `sg` or `systemd-run`, which change the process and then start a shell command.

use std::{ffi::OsStr, os::unix::process::CommandExt, process::Command};

use super::{Result, program};

/// The start of a command line whose last argument is a shell command, such as `sg kvm -c`.
#[derive(Clone, Debug)]
pub struct Wrapper {
    program: String,
    arguments: Vec<String>,
}

impl Wrapper {
    /// A wrapper that changes nothing.
    pub fn shell() -> Self {
        Self { program: "/bin/sh".into(), arguments: vec!["-c".into()] }
    }

    /// Makes `group` the primary group. The path is absolute because ast-grep also installs a program named `sg`.
    pub fn with_group(group: &str) -> Self {
        Self { program: "/usr/bin/sg".into(), arguments: vec![group.into(), "-c".into()] }
    }

    /// Puts `program` and its `arguments` in front of this wrapper.
    pub fn inside(self, program: &str, arguments: Vec<String>) -> Self {
        Self { program: program.into(), arguments: [arguments, vec![self.program], self.arguments].concat() }
    }

    /// The command that runs `words`, which are a program and its arguments.
    ///
    /// The words travel in environment variables, because no quoting is safe here: util-linux's `sg` uses the user's
    /// login shell, which may be fish, and `systemd-run` may expand `${NAME}` in its arguments.
    pub fn command(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let (mut command, mut script) = (program::command(&self.program), String::from("exec"));
        for (index, word) in words.into_iter().enumerate() {
            command.env(format!("NESTKUBE_WORD_{index}"), word);
            script += &format!(" \"$NESTKUBE_WORD_{index}\"");
        }
        command.args(&self.arguments).arg(script);
        command
    }

    /// Runs `words` and returns their output. The wrapper has no terminal, so it cannot prompt for a password.
    pub fn run(&self, words: &[&str]) -> Result<String> {
        program::run(detach(&mut self.command(words)), "")
    }
}

/// Starts the command in a new session, without a controlling terminal.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn every_word_arrives_unchanged() {
        let words: [&[u8]; 7] =
            [b"printf", b"[%s]", b"it's \"a\" b\\", b"$(id) ${HOME} `id` *", b"", b"a\nb", b"not \xff UTF-8"];
        let wrapper = Wrapper::shell().inside("env", vec!["--".into()]);
        let output = wrapper.command(words.map(OsStr::from_bytes)).output().unwrap();
        assert_eq!(output.stdout, b"[it's \"a\" b\\][$(id) ${HOME} `id` *][][a\nb][not \xff UTF-8]");
    }
}
