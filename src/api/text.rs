//! Making text safe to show. A guest chooses much of what conditions, Events and logs say.

/// `text` without the control characters by which it could command a terminal. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "")
}
