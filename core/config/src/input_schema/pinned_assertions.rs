//! The keywords of a pinned schema that judge one value without another schema.
//!
//! Each says beforehand how much work it will be. Numbers are compared as written, with no arithmetic.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Number, Value};
use talon_domain::action::Decimal;

/// Reading this many bytes of text counts as one step.
pub(super) const BYTES_PER_STEP: usize = 64;
/// A refusal quotes this much of its keyword.
const QUOTED_BYTES_MAX: usize = 512;

pub(super) struct Assertion {
    demand: Demand,
    /// The keyword and its value, as a refusal quotes them.
    quoted: String,
    /// The length of the keyword's value as JSON.
    text_bytes: usize,
}

enum Demand {
    Type(Vec<String>),
    Among(BTreeSet<Comparable>),
    Bound { bound: Decimal, is_within: fn(&Decimal, &Decimal) -> bool },
    MultipleOf(Option<i64>),
    Size { size_of: fn(&Value) -> Option<usize>, at_least: usize, at_most: usize },
    UniqueItems,
    Required(Vec<String>),
    DependentRequired(BTreeMap<String, Vec<String>>),
}

impl Assertion {
    /// Returns nothing if the keyword is no assertion, or demands nothing.
    pub(super) fn compile(keyword: &str, value: &Value) -> Option<Self> {
        let demand = Demand::compile(keyword, value)?;
        let text = value.to_string();
        Some(Self { demand, quoted: quote(keyword, &text), text_bytes: text.len() })
    }

    pub(super) fn quoted(&self) -> &str {
        &self.quoted
    }

    /// The work of [`Self::holds`] for this value.
    pub(super) fn steps(&self, value: &Value) -> usize {
        match (&self.demand, value) {
            (Demand::Among(_), _) | (Demand::UniqueItems, Value::Array(_)) => steps_to_read(value),
            (Demand::Size { .. }, Value::String(_)) => steps_to_read(value),
            // The shortest name takes four bytes of a list.
            (Demand::Required(_) | Demand::DependentRequired(_), Value::Object(_)) => {
                1 + self.text_bytes / 4
            }
            _ => 1,
        }
    }

    /// Returns nothing if the answer is left to the server.
    pub(super) fn holds(&self, value: &Value) -> Option<bool> {
        let holds = match (&self.demand, value) {
            (Demand::Type(names), _) => names.iter().any(|name| has_type(value, name)),
            (Demand::Among(choices), _) => choices.contains(&Comparable::new(value)),
            (Demand::Bound { bound, is_within }, Value::Number(number)) => {
                is_within(&decimal(number)?, bound)
            }
            // Servers divide fractions as floats, and each has its own tolerance.
            (Demand::MultipleOf(divisor), Value::Number(number)) => {
                number.as_i64()?.checked_rem((*divisor)?)? == 0
            }
            (Demand::Size { size_of, at_least, at_most }, _) => {
                size_of(value).is_none_or(|size| (*at_least..=*at_most).contains(&size))
            }
            (Demand::UniqueItems, Value::Array(items)) => {
                let distinct: BTreeSet<_> = items.iter().map(Comparable::new).collect();
                distinct.len() == items.len()
            }
            (Demand::Required(names), Value::Object(_)) => has_members(value, names),
            (Demand::DependentRequired(dependents), Value::Object(members)) => dependents
                .iter()
                .all(|(name, names)| !members.contains_key(name) || has_members(value, names)),
            _ => true,
        };
        Some(holds)
    }
}

impl Demand {
    fn compile(keyword: &str, value: &Value) -> Option<Self> {
        match keyword {
            "type" => match value.as_str() {
                Some(name) => Some(Self::Type(vec![name.into()])),
                None => Some(Self::Type(strings(value))),
            },
            "const" => Some(Self::Among([Comparable::new(value)].into())),
            "enum" => Some(Self::Among(value.as_array()?.iter().map(Comparable::new).collect())),
            "minimum" => Self::bound(value, Decimal::ge),
            "maximum" => Self::bound(value, Decimal::le),
            "exclusiveMinimum" => Self::bound(value, Decimal::gt),
            "exclusiveMaximum" => Self::bound(value, Decimal::lt),
            "multipleOf" => Some(Self::MultipleOf(value.as_i64())),
            "minLength" => Self::at_least(value, character_count),
            "maxLength" => Self::at_most(value, character_count),
            "minItems" => Self::at_least(value, item_count),
            "maxItems" => Self::at_most(value, item_count),
            "minProperties" => Self::at_least(value, member_count),
            "maxProperties" => Self::at_most(value, member_count),
            "uniqueItems" if value == true => Some(Self::UniqueItems),
            "required" => Some(Self::Required(strings(value))),
            "dependentRequired" => {
                let dependents = value.as_object()?.iter();
                let dependents = dependents.map(|(name, names)| (name.clone(), strings(names)));
                Some(Self::DependentRequired(dependents.collect()))
            }
            _ => None,
        }
    }

    fn bound(bound: &Value, is_within: fn(&Decimal, &Decimal) -> bool) -> Option<Self> {
        Some(Self::Bound { bound: decimal(bound.as_number()?)?, is_within })
    }

    fn at_least(bound: &Value, size_of: fn(&Value) -> Option<usize>) -> Option<Self> {
        Some(Self::Size { size_of, at_least: as_count(bound)?, at_most: usize::MAX })
    }

    fn at_most(bound: &Value, size_of: fn(&Value) -> Option<usize>) -> Option<Self> {
        Some(Self::Size { size_of, at_least: 0, at_most: as_count(bound)? })
    }
}

/// A value in a form in which `1` equals `1.0`, and the order of an object's members does not count.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Comparable {
    Null,
    Bool(bool),
    Number(Option<Decimal>),
    String(String),
    Array(Vec<Comparable>),
    Object(BTreeMap<String, Comparable>),
}

impl Comparable {
    fn new(value: &Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => Self::Number(decimal(number)),
            Value::String(text) => Self::String(text.clone()),
            Value::Array(items) => Self::Array(items.iter().map(Self::new).collect()),
            Value::Object(members) => {
                let members =
                    members.iter().map(|(name, member)| (name.clone(), Self::new(member)));
                Self::Object(members.collect())
            }
        }
    }
}

/// Writes a keyword and the JSON text of its value for a refusal.
pub(super) fn quote(keyword: &str, text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(QUOTED_BYTES_MAX)];
    let ellipsis = if shown.len() < text.len() { "..." } else { "" };
    format!("`{keyword}: {shown}{ellipsis}`")
}

/// Reads a bound on a count, which may be written as `2.0`.
pub(super) fn as_count(bound: &Value) -> Option<usize> {
    bound.as_f64().map(|count| count as usize)
}

fn steps_to_read(value: &Value) -> usize {
    let inner_steps = match value {
        Value::String(text) => text.len() / BYTES_PER_STEP,
        Value::Array(items) => items.iter().map(steps_to_read).sum(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| name.len() / BYTES_PER_STEP + steps_to_read(member))
            .sum(),
        _ => 0,
    };
    1 + inner_steps
}

fn has_type(value: &Value, name: &str) -> bool {
    match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) if name == "integer" => {
            decimal(number).is_some_and(|exact| exact.is_integer())
        }
        Value::Number(_) => name == "number",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    }
}

/// Arguments and pinned schemas hold only numbers that this can read.
fn decimal(number: &Number) -> Option<Decimal> {
    number.as_str().parse().ok()
}

fn has_members(object: &Value, names: &[String]) -> bool {
    names.iter().all(|name| object.get(name).is_some())
}

fn strings(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(String::from).collect()
}

fn character_count(value: &Value) -> Option<usize> {
    Some(value.as_str()?.chars().count())
}

fn item_count(value: &Value) -> Option<usize> {
    Some(value.as_array()?.len())
}

fn member_count(value: &Value) -> Option<usize> {
    Some(value.as_object()?.len())
}
