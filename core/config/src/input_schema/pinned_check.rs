//! Checks arguments against a pinned schema, in a bounded number of steps.
//!
//! A part that is left to the server makes a fit unsure. That is not the same as a fit, or an
//! unchecked pattern under `not` or `if` would refuse arguments that the server accepts.

use std::collections::BTreeMap;

use jsonschema::Validator;
use serde_json::Value;

use super::pinned_assertions::{Assertion, BYTES_PER_STEP};
use super::pinned_rules::{MemberRules, Pattern, PinnedRules, Rule, SchemaId};

/// The largest arguments hold 131,072 values, so this allows about 30 steps for each.
const STEPS_MAX: usize = 4_000_000;
/// This allows eight schemas for each of the arguments' 32 levels, and ends a cycle of references.
const NESTED_SCHEMAS_MAX: usize = 256;
/// Once patterns have read this much text, further text is left to the server.
const PATTERN_INPUT_BYTES_MAX: usize = 64 * 1024;
/// This keeps the remembered outcomes to a few hundred thousand.
const STEPS_PER_REMEMBERED_OUTCOME: usize = 16;

pub(super) fn check(rules: &PinnedRules, arguments: &Value) -> Result<(), String> {
    let budget = Budget {
        steps: STEPS_MAX,
        nesting: NESTED_SCHEMAS_MAX,
        pattern_bytes: PATTERN_INPUT_BYTES_MAX,
    };
    match Check::new(rules, budget).schema(PinnedRules::TOP, arguments) {
        Ok(_) => Ok(()),
        Err(Stop::Violation(value, reason)) => Err(describe(arguments, value, reason)),
        Err(Stop::OverBudget) => Err("arguments: checking them against the server's schema takes \
            too many steps; send fewer values, or look for a cycle of `$ref`s in the schema"
            .into()),
    }
}

/// How well a value fits. The lesser of two fits is the fit of both together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Unsure,
    Sure,
}

#[derive(Clone, Copy)]
enum Stop<'a> {
    Violation(&'a Value, Reason<'a>),
    OverBudget,
}

/// Why a value does not fit. It is put into words only if the whole check fails.
#[derive(Clone, Copy)]
enum Reason<'a> {
    /// The value breaks the keyword that is quoted here.
    Keyword(&'a str),
    Words(&'static str),
}

type Outcome<'a> = Result<Fit, Stop<'a>>;

/// What is left of each limit.
#[derive(Clone, Copy)]
struct Budget {
    steps: usize,
    nesting: usize,
    pattern_bytes: usize,
}

struct Check<'a> {
    rules: &'a PinnedRules,
    budget: Budget,
    /// Without these, a recursive union would check its deepest values exponentially often.
    reference_outcomes: BTreeMap<(SchemaId, *const Value), Outcome<'a>>,
}

impl<'a> Check<'a> {
    fn new(rules: &'a PinnedRules, budget: Budget) -> Self {
        Self { rules, budget, reference_outcomes: BTreeMap::new() }
    }

    fn spend(&mut self, steps: usize) -> Result<(), Stop<'a>> {
        self.budget.steps = self.budget.steps.checked_sub(steps).ok_or(Stop::OverBudget)?;
        Ok(())
    }

    fn schema(&mut self, schema: SchemaId, value: &'a Value) -> Outcome<'a> {
        self.spend(1)?;
        self.budget.nesting = self.budget.nesting.checked_sub(1).ok_or(Stop::OverBudget)?;
        let outcome = self.each_rule(schema, value);
        self.budget.nesting += 1;
        outcome
    }

    /// Like [`Self::schema`], for a schema that the value is free to fail. A failure gives nothing.
    fn attempt(&mut self, schema: SchemaId, value: &'a Value) -> Result<Option<Fit>, Stop<'a>> {
        match self.schema(schema, value) {
            Ok(fit) => Ok(Some(fit)),
            Err(Stop::Violation(..)) => Ok(None),
            Err(Stop::OverBudget) => Err(Stop::OverBudget),
        }
    }

    fn each_rule(&mut self, schema: SchemaId, value: &'a Value) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for rule in self.rules.of(schema) {
            fit = fit.min(self.rule(rule, value)?);
        }
        Ok(fit)
    }

    fn rule(&mut self, rule: &'a Rule, value: &'a Value) -> Outcome<'a> {
        match rule {
            Rule::Never => violation(value, "the schema does not allow it"),
            Rule::Unchecked => Ok(Fit::Unsure),
            Rule::Assertion(assertion) => self.assertion(assertion, value),
            Rule::Pattern(pattern) => self.pattern(pattern, value),
            Rule::Members(rules) => self.members(rules, value),
            Rule::PropertyNames(schema) => self.property_names(*schema, value),
            Rule::DependentSchemas(schemas) => self.dependent_schemas(schemas, value),
            Rule::Items { first, rest } => self.items(first, *rest, value),
            Rule::Contains { schema, at_least, at_most } => {
                self.contains(*schema, *at_least, *at_most, value)
            }
            Rule::Reference(target) => self.reference(*target, value),
            Rule::AllOf(schemas) => self.all_of(schemas, value),
            Rule::AnyOf(schemas) => self.any_of(schemas, value),
            Rule::OneOf(schemas) => self.one_of(schemas, value),
            Rule::Not(schema) => self.not(*schema, value),
            Rule::If { condition, then, otherwise } => {
                self.conditional(*condition, *then, *otherwise, value)
            }
        }
    }

    fn assertion(&mut self, assertion: &'a Assertion, value: &'a Value) -> Outcome<'a> {
        self.spend(assertion.steps(value))?;
        match assertion.holds(value) {
            None => Ok(Fit::Unsure),
            Some(true) => Ok(Fit::Sure),
            Some(false) => Err(Stop::Violation(value, Reason::Keyword(assertion.quoted()))),
        }
    }

    fn pattern(&mut self, pattern: &'a Pattern, value: &'a Value) -> Outcome<'a> {
        let Some(text) = value.as_str() else { return Ok(Fit::Sure) };
        match self.validator_for(pattern, text) {
            None => Ok(Fit::Unsure),
            Some(validator) if validator.is_valid(value) => Ok(Fit::Sure),
            Some(_) => Err(Stop::Violation(value, Reason::Keyword(&pattern.quoted))),
        }
    }

    /// Returns what matches the text against the pattern, unless that is left to the server.
    fn validator_for(&mut self, pattern: &'a Pattern, text: &str) -> Option<&'a Validator> {
        let validator = pattern.validator.as_ref()?;
        self.budget.pattern_bytes = self.budget.pattern_bytes.checked_sub(text.len())?;
        if pattern.has_ambiguous_class && !text.is_ascii() {
            return None;
        }
        Some(validator)
    }

    fn members(&mut self, rules: &'a MemberRules, value: &'a Value) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for (name, member) in value.as_object().into_iter().flatten() {
            self.spend(1 + name.len() / BYTES_PER_STEP + rules.by_pattern.len())?;
            fit = fit.min(self.member(rules, name, member)?);
        }
        Ok(fit)
    }

    fn member(&mut self, rules: &'a MemberRules, name: &str, member: &'a Value) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        let mut may_be_described = false;
        if let Some(schema) = rules.by_name.get(name) {
            may_be_described = true;
            fit = self.schema(*schema, member)?;
        }
        for (pattern, schema) in &rules.by_pattern {
            match self.validator_for(pattern, name) {
                Some(validator) if !validator.is_valid(&name.into()) => continue,
                Some(_) => fit = fit.min(self.schema(*schema, member)?),
                None => fit = Fit::Unsure,
            }
            may_be_described = true;
        }
        match rules.others {
            Some(schema) if !may_be_described => self.schema(schema, member),
            _ => Ok(fit),
        }
    }

    fn property_names(&mut self, schema: SchemaId, value: &'a Value) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for (name, member) in value.as_object().into_iter().flatten() {
            self.spend(name.len() / BYTES_PER_STEP)?;
            // A name is no value of the arguments and lives only here, so it gets a check of its own.
            let name = Value::from(name.as_str());
            let mut name_check = Check::new(self.rules, self.budget);
            let name_fit = name_check.attempt(schema, &name).or(Err(Stop::OverBudget))?;
            self.budget = name_check.budget;
            let Some(name_fit) = name_fit else {
                return violation(member, "its name does not fit `propertyNames`");
            };
            fit = fit.min(name_fit);
        }
        Ok(fit)
    }

    fn dependent_schemas(
        &mut self,
        schemas: &BTreeMap<String, SchemaId>,
        value: &'a Value,
    ) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for (name, schema) in schemas {
            self.spend(1 + name.len() / BYTES_PER_STEP)?;
            if value.get(name).is_some() {
                fit = fit.min(self.schema(*schema, value)?);
            }
        }
        Ok(fit)
    }

    fn items(
        &mut self,
        first: &[SchemaId],
        rest: Option<SchemaId>,
        value: &'a Value,
    ) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for (position, item) in value.as_array().into_iter().flatten().enumerate() {
            let Some(schema) = first.get(position).copied().or(rest) else { break };
            fit = fit.min(self.schema(schema, item)?);
        }
        Ok(fit)
    }

    fn contains(
        &mut self,
        schema: SchemaId,
        at_least: usize,
        at_most: usize,
        value: &'a Value,
    ) -> Outcome<'a> {
        let Some(items) = value.as_array() else { return Ok(Fit::Sure) };
        let mut certain = 0;
        let mut possible = 0;
        for item in items {
            let fit = self.attempt(schema, item)?;
            certain += usize::from(fit == Some(Fit::Sure));
            possible += usize::from(fit.is_some());
        }
        if possible < at_least || certain > at_most {
            return violation(value, "too few or too many of its items fit `contains`");
        }
        Ok(if certain == possible { Fit::Sure } else { Fit::Unsure })
    }

    fn reference(&mut self, target: SchemaId, value: &'a Value) -> Outcome<'a> {
        if !value.is_object() && !value.is_array() {
            return self.schema(target, value);
        }
        let key = (target, std::ptr::from_ref(value));
        if let Some(outcome) = self.reference_outcomes.get(&key) {
            return *outcome;
        }
        self.spend(STEPS_PER_REMEMBERED_OUTCOME)?;
        let outcome = self.schema(target, value);
        self.reference_outcomes.insert(key, outcome);
        outcome
    }

    fn all_of(&mut self, schemas: &[SchemaId], value: &'a Value) -> Outcome<'a> {
        let mut fit = Fit::Sure;
        for schema in schemas {
            fit = fit.min(self.schema(*schema, value)?);
        }
        Ok(fit)
    }

    fn any_of(&mut self, schemas: &[SchemaId], value: &'a Value) -> Outcome<'a> {
        let mut outcome = violation(value, "it fits none of the schemas under `anyOf`");
        for schema in schemas {
            match self.attempt(*schema, value)? {
                Some(Fit::Sure) => return Ok(Fit::Sure),
                Some(Fit::Unsure) => outcome = Ok(Fit::Unsure),
                None => {}
            }
        }
        outcome
    }

    /// A value that fits several schemas is left to the server. Generators write `oneOf` for unions
    /// whose branches overlap, and whose own code then picks one.
    fn one_of(&mut self, schemas: &[SchemaId], value: &'a Value) -> Outcome<'a> {
        let mut only_fit = None;
        for schema in schemas {
            let Some(fit) = self.attempt(*schema, value)? else { continue };
            if only_fit.is_some() {
                return Ok(Fit::Unsure);
            }
            only_fit = Some(fit);
        }
        match only_fit {
            Some(fit) => Ok(fit),
            None => violation(value, "it fits none of the schemas under `oneOf`"),
        }
    }

    fn not(&mut self, schema: SchemaId, value: &'a Value) -> Outcome<'a> {
        match self.attempt(schema, value)? {
            Some(Fit::Sure) => violation(value, "it fits the schema under `not`"),
            Some(Fit::Unsure) => Ok(Fit::Unsure),
            None => Ok(Fit::Sure),
        }
    }

    fn conditional(
        &mut self,
        condition: SchemaId,
        then: Option<SchemaId>,
        otherwise: Option<SchemaId>,
        value: &'a Value,
    ) -> Outcome<'a> {
        let branch = match self.attempt(condition, value)? {
            Some(Fit::Sure) => then,
            Some(Fit::Unsure) => return Ok(Fit::Unsure),
            None => otherwise,
        };
        match branch {
            Some(schema) => self.schema(schema, value),
            None => Ok(Fit::Sure),
        }
    }
}

fn violation<'a>(value: &'a Value, words: &'static str) -> Outcome<'a> {
    Err(Stop::Violation(value, Reason::Words(words)))
}

fn describe(arguments: &Value, value: &Value, reason: Reason<'_>) -> String {
    let path = pointer_to(value, arguments).unwrap_or_default();
    match reason {
        Reason::Keyword(quoted) => format!("arguments{path}: it does not fit {quoted}"),
        Reason::Words(words) => format!("arguments{path}: {words}"),
    }
}

/// Returns the JSON Pointer to the very value `wanted`, if it lies within `outer`.
fn pointer_to(wanted: &Value, outer: &Value) -> Option<String> {
    if std::ptr::eq(wanted, outer) {
        return Some(String::new());
    }
    for (position, item) in outer.as_array().into_iter().flatten().enumerate() {
        if let Some(rest) = pointer_to(wanted, item) {
            return Some(format!("/{position}{rest}"));
        }
    }
    for (name, member) in outer.as_object().into_iter().flatten() {
        if let Some(rest) = pointer_to(wanted, member) {
            let name = name.replace('~', "~0").replace('/', "~1");
            return Some(format!("/{name}{rest}"));
        }
    }
    None
}
