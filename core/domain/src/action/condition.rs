//! Evaluates a rule's condition on an operation's arguments.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use serde_json::Value;

use super::{ArgumentKind, Arguments, Condition, Decimal, Operator};
use crate::choices::choices;

choices! {
    /// What a rule's condition made of an operation's arguments.
    ConditionResult {
        #[default]
        Unmatched = "unmatched",
        Matched = "matched",
        /// The argument is missing or has another type, which denies.
        Unusable = "unusable",
    }
}

/// The result of each rule's condition, under the name that [`RuleRef`](super::RuleRef) displays.
pub type ConditionResults = BTreeMap<String, ConditionResult>;

impl Condition {
    pub(crate) fn result(&self, arguments: &Arguments) -> ConditionResult {
        let argument = arguments.value().get(&self.argument);
        let Some(order) = argument.and_then(|argument| self.compare(argument)) else {
            return ConditionResult::Unusable;
        };
        let holds = match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Greater => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
        };
        if holds { ConditionResult::Matched } else { ConditionResult::Unmatched }
    }

    /// Compares an argument with the condition's value, unless it has another type.
    fn compare(&self, argument: &Value) -> Option<Ordering> {
        match (self.kind, argument) {
            (ArgumentKind::String, Value::String(text)) => Some(text.cmp(&self.value)),
            (ArgumentKind::Boolean, Value::Bool(flag)) => Some(flag.cmp(&self.value.parse().ok()?)),
            (ArgumentKind::Integer | ArgumentKind::Decimal, Value::Number(number)) => {
                self.compare_number(number.as_str())
            }
            (ArgumentKind::Decimal, Value::String(text)) => self.compare_number(text),
            _ => None,
        }
    }

    fn compare_number(&self, written: &str) -> Option<Ordering> {
        let number: Decimal = written.parse().ok()?;
        if self.kind == ArgumentKind::Integer && !number.is_integer() {
            return None;
        }
        Some(number.cmp(&self.value.parse().ok()?))
    }
}
