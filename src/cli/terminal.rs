//! Terminal output: results and tables.

use std::io::{ErrorKind, Write};

use super::Result;
use crate::{api::text::printable, host::Context};

/// Prints a result, without any escape codes that a guest has put into it.
pub fn result(content: impl AsRef<[u8]>) -> Result {
    verbatim(printable(&String::from_utf8_lossy(content.as_ref())))
}

/// Prints exactly these bytes. A reader that closes the pipe early, as `head` does, is not an error.
pub fn verbatim(content: impl AsRef<[u8]>) -> Result {
    let mut output = std::io::stdout();
    match output.write_all(content.as_ref()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written.doing("write the output")?),
    }
}

pub fn json(value: &serde_json::Value) -> Result {
    result(format!("{value:#}\n"))
}

/// Rows in aligned columns. The last column may have several lines.
pub fn table(rows: &[Vec<String>]) -> String {
    let columns = rows.first().map_or(0, Vec::len);
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count() + 3).max().unwrap_or(0);
    let widths: Vec<usize> = (0..columns.saturating_sub(1)).map(width).collect();
    let line = |row: &Vec<String>| {
        let start: String = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        let last = row.last().map(|cell| cell.replace('\n', "\n    ")).unwrap_or_default();
        format!("{}\n", (start + &last).trim_end())
    };
    rows.iter().map(line).collect()
}

/// `text` as one word of a shell command that the user will paste.
pub fn shell_word(text: &str) -> String {
    let plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-+:=@".contains(c));
    if plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::program;

    #[test]
    fn a_pasted_path_stays_one_word() {
        for text in ["/var/lib/nestkube", "/home/a b/it's $(here)", ""] {
            let script = format!("printf %s {}", shell_word(text));
            assert_eq!(program::run(program::command("sh").args(["-c", &script]), "").unwrap(), text);
        }
    }
}
