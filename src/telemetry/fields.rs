//! Removes control characters from the fields of a text log. tracing escapes only the message, but a field such as an
//! error can also quote what a guest printed.

use tracing_subscriber::{
    field::RecordFields,
    fmt::format::{DefaultFields, FormatFields, Writer},
};

use crate::api::text::printable;

pub struct PrintableFields;

impl<'writer> FormatFields<'writer> for PrintableFields {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> std::fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        writer.write_str(&printable(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_logged_error_has_no_escape_code() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let logs = tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap());
        tracing::subscriber::with_default(logs.fmt_fields(PrintableFields).finish(), || {
            tracing::warn!(error = %"a\x1b[2Jb", "c\rd");
        });
        let logged = std::fs::read_to_string(log.path()).unwrap();
        assert!(logged.ends_with("cd error=a[2Jb\n"), "{logged:?}");
    }
}
