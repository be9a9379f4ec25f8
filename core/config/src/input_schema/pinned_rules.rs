//! Compiles a pinned schema into the rules that [`pinned_check`](super::pinned_check) applies.
//!
//! The `jsonschema` crate serves only to match patterns here, because it can neither limit its work
//! nor leave a part of a schema undecided.

use std::collections::BTreeMap;
use std::sync::Arc;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Value, json};

use super::keywords::has_any;
use super::pinned_assertions::{Assertion, as_count, quote};
use super::references::local_pointer;

/// Further patterns in one schema are left to the server.
const PATTERNS_MAX: usize = 256;
/// A pattern that compiles to more is left to the server. Its size bounds its work for each byte.
const PATTERN_COMPILED_BYTES_MAX: usize = 128 * 1024;

/// The keywords that are never checked.
const UNCHECKED: [&str; 3] = ["format", "unevaluatedItems", "unevaluatedProperties"];

/// The place of a schema in [`PinnedRules`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SchemaId(usize);

/// The rules of a pinned schema and of each schema inside it.
pub(super) struct PinnedRules {
    by_schema: Vec<Vec<Rule>>,
}

/// One demand on a value.
pub(super) enum Rule {
    /// The schema is `false`.
    Never,
    /// The schema demands something that is left to the server.
    Unchecked,
    Assertion(Assertion),
    Pattern(Arc<Pattern>),
    Members(MemberRules),
    PropertyNames(SchemaId),
    DependentSchemas(BTreeMap<String, SchemaId>),
    Items {
        first: Vec<SchemaId>,
        rest: Option<SchemaId>,
    },
    Contains {
        schema: SchemaId,
        at_least: usize,
        at_most: usize,
    },
    Reference(SchemaId),
    AllOf(Vec<SchemaId>),
    AnyOf(Vec<SchemaId>),
    OneOf(Vec<SchemaId>),
    Not(SchemaId),
    If {
        condition: SchemaId,
        then: Option<SchemaId>,
        otherwise: Option<SchemaId>,
    },
}

pub(super) struct Pattern {
    pub(super) quoted: String,
    /// This is missing if the pattern cannot run in linear time, or is over a limit.
    pub(super) validator: Option<Validator>,
    /// Classes like `\w` take in all of Unicode in Python, and only ASCII in JavaScript.
    pub(super) has_ambiguous_class: bool,
}

pub(super) struct MemberRules {
    pub(super) by_name: BTreeMap<String, SchemaId>,
    pub(super) by_pattern: Vec<(Arc<Pattern>, SchemaId)>,
    pub(super) others: Option<SchemaId>,
}

impl PinnedRules {
    pub(super) const TOP: SchemaId = SchemaId(0);

    pub(super) fn compile(root: &Value) -> Self {
        let mut compiler =
            Compiler { root, schemas: Vec::new(), ids: BTreeMap::new(), patterns: BTreeMap::new() };
        compiler.id(root);
        let mut by_schema = Vec::new();
        // Compiling a schema adds those that it holds, so a chain of references takes no stack.
        while let Some(&schema) = compiler.schemas.get(by_schema.len()) {
            by_schema.push(compiler.rules(schema));
        }
        Self { by_schema }
    }

    pub(super) fn of(&self, schema: SchemaId) -> &[Rule] {
        &self.by_schema[schema.0]
    }
}

struct Compiler<'a> {
    root: &'a Value,
    schemas: Vec<&'a Value>,
    ids: BTreeMap<*const Value, SchemaId>,
    patterns: BTreeMap<&'a str, Arc<Pattern>>,
}

impl<'a> Compiler<'a> {
    /// The rules are in the order of their cost, so that a wrong branch of a union fails early.
    fn rules(&mut self, schema: &'a Value) -> Vec<Rule> {
        if schema == false {
            return vec![Rule::Never];
        }
        let mut rules = Vec::new();
        if has_any(schema, &UNCHECKED) {
            rules.push(Rule::Unchecked);
        }
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            rules.extend(Assertion::compile(keyword, value).map(Rule::Assertion));
        }
        if let Some(pattern) = schema["pattern"].as_str() {
            rules.push(Rule::Pattern(self.pattern(pattern)));
        }
        self.add_object_rules(schema, &mut rules);
        self.add_array_rules(schema, &mut rules);
        self.add_combining_rules(schema, &mut rules);
        rules
    }

    fn add_object_rules(&mut self, schema: &'a Value, rules: &mut Vec<Rule>) {
        let by_name = self.ids_by_name(&schema["properties"]);
        let mut by_pattern = Vec::new();
        for (pattern, inner) in schema["patternProperties"].as_object().into_iter().flatten() {
            by_pattern.push((self.pattern(pattern), self.id(inner)));
        }
        let others = self.id_under(schema, "additionalProperties");
        if !by_name.is_empty() || !by_pattern.is_empty() || others.is_some() {
            rules.push(Rule::Members(MemberRules { by_name, by_pattern, others }));
        }

        rules.extend(self.id_under(schema, "propertyNames").map(Rule::PropertyNames));
        if let Some(dependents) = schema.get("dependentSchemas") {
            rules.push(Rule::DependentSchemas(self.ids_by_name(dependents)));
        }
    }

    fn add_array_rules(&mut self, schema: &'a Value, rules: &mut Vec<Rule>) {
        let first = self.ids_in_list(&schema["prefixItems"]).unwrap_or_default();
        let rest = self.id_under(schema, "items");
        if !first.is_empty() || rest.is_some() {
            rules.push(Rule::Items { first, rest });
        }
        if let Some(contained) = self.id_under(schema, "contains") {
            let at_least = as_count(&schema["minContains"]).unwrap_or(1);
            let at_most = as_count(&schema["maxContains"]).unwrap_or(usize::MAX);
            rules.push(Rule::Contains { schema: contained, at_least, at_most });
        }
    }

    fn add_combining_rules(&mut self, schema: &'a Value, rules: &mut Vec<Rule>) {
        if let Some(reference) = schema["$ref"].as_str() {
            let target = local_pointer(reference).and_then(|pointer| self.root.pointer(&pointer));
            rules.push(match target {
                Some(target) => Rule::Reference(self.id(target)),
                None => Rule::Unchecked,
            });
        }
        rules.extend(self.ids_in_list(&schema["allOf"]).map(Rule::AllOf));
        rules.extend(self.ids_in_list(&schema["anyOf"]).map(Rule::AnyOf));
        rules.extend(self.ids_in_list(&schema["oneOf"]).map(Rule::OneOf));
        rules.extend(self.id_under(schema, "not").map(Rule::Not));
        if let Some(condition) = self.id_under(schema, "if") {
            let then = self.id_under(schema, "then");
            let otherwise = self.id_under(schema, "else");
            rules.push(Rule::If { condition, then, otherwise });
        }
    }

    fn pattern(&mut self, pattern: &'a str) -> Arc<Pattern> {
        let has_room = self.patterns.len() < PATTERNS_MAX;
        let compiled = self.patterns.entry(pattern).or_insert_with(|| {
            let validator = if has_room { compile_pattern(pattern) } else { None };
            let classes = [r"\b", r"\B", r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"];
            let has_ambiguous_class = classes.iter().any(|class| pattern.contains(class));
            let quoted = quote("pattern", &Value::from(pattern).to_string());
            Arc::new(Pattern { quoted, validator, has_ambiguous_class })
        });
        compiled.clone()
    }

    /// Returns a schema's id, and queues the schema if it is new.
    fn id(&mut self, schema: &'a Value) -> SchemaId {
        *self.ids.entry(schema).or_insert_with(|| {
            self.schemas.push(schema);
            SchemaId(self.schemas.len() - 1)
        })
    }

    fn id_under(&mut self, schema: &'a Value, keyword: &str) -> Option<SchemaId> {
        schema.get(keyword).map(|inner| self.id(inner))
    }

    fn ids_in_list(&mut self, list: &'a Value) -> Option<Vec<SchemaId>> {
        Some(list.as_array()?.iter().map(|inner| self.id(inner)).collect())
    }

    fn ids_by_name(&mut self, schemas: &'a Value) -> BTreeMap<String, SchemaId> {
        let schemas = schemas.as_object().into_iter().flatten();
        schemas.map(|(name, inner)| (name.clone(), self.id(inner))).collect()
    }
}

/// Returns nothing for a pattern that cannot be compiled. The server still checks it.
fn compile_pattern(pattern: &str) -> Option<Validator> {
    let patterns = PatternOptions::regex().size_limit(PATTERN_COMPILED_BYTES_MAX);
    let options = jsonschema::options().with_draft(Draft::Draft202012);
    options.with_pattern_options(patterns).offline().build(&json!({ "pattern": pattern })).ok()
}
