//! Sizes and durations, written as in Kubernetes.
//!
//! Each parser accepts all that its schema lets through, since one unreadable object would stop a whole watch.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use super::SignedDuration;

const MIB: u64 = 1 << 20;
pub(super) const SIZE_PATTERN: &str = r"^[0-9]+(\.[0-9]+)?(m|k|M|G|T|Ki|Mi|Gi|Ti)?$";
pub(super) const SPAN_PATTERN: &str = "^([0-9]{1,5}h)?([0-9]{1,5}m)?([0-9]{1,6}s)?$";
pub(super) const SPAN_FORM: &str = "whole hours, minutes and seconds, such as 90s, 1h30m or 48h";

/// An amount of memory or disk, rounded up to whole mebibytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    mib: u64,
}

impl Size {
    pub const fn from_mib(mib: u64) -> Self {
        Self { mib }
    }

    pub const fn from_gib(gib: u64) -> Self {
        Self { mib: gib * 1024 }
    }

    pub const fn from_bytes(bytes: u64) -> Self {
        Self { mib: bytes.div_ceil(MIB) }
    }

    pub const fn mib(self) -> u64 {
        self.mib
    }

    pub const fn bytes(self) -> u64 {
        self.mib.saturating_mul(MIB)
    }

    pub const fn minus(self, other: Self) -> Self {
        Self { mib: self.mib.saturating_sub(other.mib) }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        Self::from_mib(sizes.map(Self::mib).sum())
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a size such as 2Gi, 1536Mi or 30G");
        let (number, suffix) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
        let (scale, divisor): (u128, u128) = match suffix {
            "m" => (1, 1000),
            "" => (1, 1),
            "k" => (1_000, 1),
            "M" => (1_000_000, 1),
            "G" => (1_000_000_000, 1),
            "T" => (1_000_000_000_000, 1),
            "Ki" => (1 << 10, 1),
            "Mi" => (1 << 20, 1),
            "Gi" => (1 << 30, 1),
            "Ti" => (1 << 40, 1),
            _ => return Err(invalid()),
        };
        if number.len() > 24 || number.starts_with('+') {
            return Err(invalid());
        }
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| invalid())?;
        let bytes = (digits * scale).div_ceil(divisor * 10u128.pow(fraction.len() as u32));
        u64::try_from(bytes).map(Self::from_bytes).map_err(|_| invalid())
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.mib > 0 && self.mib.is_multiple_of(1024) {
            write!(f, "{}Gi", self.mib / 1024)
        } else {
            write!(f, "{}Mi", self.mib)
        }
    }
}

impl Serialize for Size {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text.parse(),
            number => number.to_string().parse(),
        }
        .map_err(D::Error::custom)
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-int-or-string": true,
            "maxLength": 24,
            "pattern": SIZE_PATTERN,
        })
    }
}

/// A length of time such as `90s` or `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub SignedDuration);

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:#}", self.0).replace(' ', ""))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = text.parse::<SignedDuration>().ok().filter(|it| !it.is_negative() && it.subsec_nanos() == 0);
        whole
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a time in hours, minutes and seconds, such as 90s or 1h30m"))
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "minLength": 2,
            "maxLength": 20,
            "pattern": SPAN_PATTERN,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json, to_value};

    use super::*;

    #[test]
    fn sizes_read_as_people_type_them() {
        for (typed, mib) in [
            (json!("2Gi"), 2048),
            (json!("2.5Gi"), 2560),
            (json!("1536Mi"), 1536),
            (json!("30G"), 28611),
            (json!("2147483648000m"), 2048),
            (json!(2147483648u64), 2048),
        ] {
            assert_eq!(from_value::<Size>(typed.clone()).unwrap().mib(), mib, "{typed}");
        }
        for typed in ["", "Gi", "2GB", "-1Gi", "1.2.3Gi", "999999999999999999999Ti"] {
            assert!(typed.parse::<Size>().unwrap_err().contains("is not a size"), "{typed}");
        }
    }

    #[test]
    fn spans_are_written_in_a_form_that_the_schema_accepts() {
        for (typed, written) in [("5m", "5m"), ("90s", "1m30s"), ("1h0m0s", "1h"), ("0s", "0s"), ("24h", "24h")] {
            assert_eq!(to_value(from_value::<Span>(json!(typed)).unwrap()).unwrap(), json!(written));
        }
    }
}
