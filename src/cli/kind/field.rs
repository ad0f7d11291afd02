//! Reading a kind config so that each field is either used, or refused by its name.

use std::{cell::RefCell, fmt::Display};

use serde_json::Value;

#[derive(Clone)]
pub struct Field<'a> {
    path: String,
    pub value: &'a Value,
    refusals: &'a RefCell<Vec<String>>,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, refusals: &'a RefCell<Vec<String>>) -> Self {
        Self { path: String::new(), value, refusals }
    }

    /// The document that this field's text holds.
    pub fn holding<'b>(&self, value: &'b Value) -> Field<'b>
    where
        'a: 'b,
    {
        Field { path: self.path.clone(), value, refusals: self.refusals }
    }

    pub fn refuse(&self, why: impl Display) {
        let (refusal, mut all) = (format!("{}: {why}", self.path), self.refusals.borrow_mut());
        if !all.contains(&refusal) {
            all.push(refusal);
        }
    }

    pub fn refuse_as_unknown(&self) {
        self.refuse("nestkube has no equivalent of this field");
    }

    /// Refuses the field unless it has one of the `values`, which say what nestkube does anyway.
    pub fn allow_only(&self, values: &[&str], why: &str) {
        if !values.iter().any(|value| value.eq_ignore_ascii_case(&self.text())) {
            self.refuse(why);
        }
    }

    /// The field of that name in this one, which is null if there is none.
    pub fn get(&self, key: &str) -> Self {
        let path = if self.path.is_empty() { key.into() } else { format!("{}.{key}", self.path) };
        Self { path, value: &self.value[key], refusals: self.refusals }
    }

    /// The fields in this one that have a value.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        if !self.value.is_object() && !self.value.is_null() {
            self.refuse("must be a map of fields");
        }
        let set = self.value.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        set.map(|(key, _)| (key.as_str(), self.get(key))).collect()
    }

    pub fn items(&self) -> Vec<Self> {
        if !self.value.is_array() && !self.value.is_null() {
            self.refuse("must be a list");
        }
        let item = |(index, value)| Self { path: format!("{}[{index}]", self.path), value, refusals: self.refusals };
        self.value.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    /// The value as text. As in kind, a whole number or a boolean needs no quotes. 1.10 does, or it would be 1.1.
    pub fn text(&self) -> String {
        match self.value {
            Value::String(text) => return text.clone(),
            Value::Null => {}
            value if value.is_boolean() || value.is_i64() => return value.to_string(),
            _ => self.refuse("must be text, in quotes"),
        }
        String::new()
    }

    pub fn is_true(&self) -> bool {
        let text = self.text().to_ascii_lowercase();
        let is_true = ["true", "yes", "on"].contains(&text.as_str());
        if !is_true && !["", "false", "no", "off"].contains(&text.as_str()) {
            self.refuse("must be true or false");
        }
        is_true
    }
}
