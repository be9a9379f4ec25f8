//! Chooses the label of a JSON value: the text that the detectors get as its key.
//!
//! That is usually the value's own key. But `value` says nothing in `{"name": "phone", "value": …}`,
//! and a Kubernetes Secret holds secrets under any key, so there the neighbours have a say.

use std::borrow::Cow;
use std::cell::OnceCell;

use crate::detect::Declared;
use crate::json::{Kind, Value};

/// A longer text is no name. It is left out of a label, since many values can share it.
const NAME_BYTES_MAX: usize = 128;

/// The members that hold the value of a pair. Letter case is ignored in this list and the others.
const VALUE_KEYS: &[&str] =
    &["value", "values", "ParameterValue", "OutputValue", "currentValue", "defaultValue"];
/// The members that name the value of a pair, with the most telling first.
const NAME_KEYS: &[&str] =
    &["key", "name", "ParameterKey", "ParameterName", "OutputKey", "OptionName", "field", "label"];
/// The members that say what sort of thing an object is.
const TYPE_KEYS: &[&str] = &["kind", "type", "system"];
/// The members that are `true` beside a secret value.
const SECRET_FLAGS: &[&str] = &["sensitive", "secret", "isSecret", "secured", "masked"];
const SECRET_TYPES: &[&str] = &["secret", "SecureString"];

/// Gives the labels of one object's members.
pub(super) struct MemberLabels<'d> {
    object: Value<'d>,
    object_label: &'d str,
    /// Few objects need this, and one that repeats a key must not be read again for each.
    description: OnceCell<Description<'d>>,
}

impl<'d> MemberLabels<'d> {
    pub(super) fn new(object: Value<'d>, object_label: &'d str) -> Self {
        Self { object, object_label, description: OnceCell::new() }
    }

    pub(super) fn of(&self, key: &'d str, value: Value<'_>) -> Cow<'d, str> {
        if let Some(declared) = declared_for_all_inside(self.object_label) {
            return declared.label(key).into();
        }
        // In a tool's schema, these keys hold an object that only describes the secret.
        let is_string = value.kind() == Kind::String;
        match key {
            "SecretString" if is_string => Declared::Secret.label(key).into(),
            "SecretBinary" if is_string => Declared::EncodedSecret.label(key).into(),
            "stringData" if self.description().is_kubernetes_secret => {
                Declared::Secret.label(key).into()
            }
            "data" if self.description().is_kubernetes_secret => {
                Declared::EncodedSecret.label(key).into()
            }
            _ if is_listed(VALUE_KEYS, key) => self.of_value_in_pair().into(),
            _ => key.into(),
        }
    }

    fn of_value_in_pair(&self) -> String {
        let description = self.description();
        let label = match (description.name, description.type_name) {
            (Some(name), _) if is_variable(name) && !description.has_secret_value => {
                return Declared::Variable.label(name);
            }
            (Some(name), _) => name.to_owned(),
            // Either may be the telling one: `"phones": [{"type": "work", …}]`, `{"type": "phone", …}`.
            (None, Some(type_name)) => format!("{} {type_name}", self.short_object_label()),
            (None, None) => self.short_object_label().to_owned(),
        };
        if description.has_secret_value { Declared::Secret.label(&label) } else { label }
    }

    fn short_object_label(&self) -> &str {
        if self.object_label.len() <= NAME_BYTES_MAX { self.object_label } else { "" }
    }

    fn description(&self) -> &Description<'d> {
        self.description.get_or_init(|| Description::of(self.object))
    }
}

/// What some members of an object say about the others.
#[derive(Default)]
struct Description<'d> {
    name: Option<&'d str>,
    type_name: Option<&'d str>,
    has_secret_value: bool,
    is_kubernetes_secret: bool,
}

impl<'d> Description<'d> {
    fn of(object: Value<'d>) -> Self {
        let mut description = Self::default();
        let mut name_rank = NAME_KEYS.len();
        for (key, value) in object.members() {
            let key = key.text();
            let text = value.text();
            if value.kind() == Kind::Bool {
                description.has_secret_value |= text == "true" && is_listed(SECRET_FLAGS, key);
            }
            if value.kind() != Kind::String || text.len() > NAME_BYTES_MAX {
                continue;
            }
            if is_listed(TYPE_KEYS, key) {
                description.type_name = Some(text);
                description.has_secret_value |= is_listed(SECRET_TYPES, text);
                description.is_kubernetes_secret |= is_type_of_kubernetes_secret(text);
            } else if let Some(rank) = position_in(&NAME_KEYS[..name_rank], key) {
                description.name = Some(text);
                name_rank = rank;
            }
        }
        description
    }
}

/// The label of an array's element. In a command's arguments, an option labels what follows it.
pub(super) fn of_element<'d>(array_label: &'d str, previous: Option<Value<'d>>) -> &'d str {
    let is_option = |text: &&str| {
        text.starts_with("--") && text.len() <= NAME_BYTES_MAX && !text.contains(['=', ' '])
    };
    let option = previous.map(Value::text).filter(is_option);
    option.filter(|_| declared_for_all_inside(array_label).is_none()).unwrap_or(array_label)
}

/// Whether a change to this string could change the label of another value.
pub(super) fn may_label_another(text: &str, label: &str) -> bool {
    text.starts_with("--") || is_listed(NAME_KEYS, label) || is_listed(TYPE_KEYS, label)
}

fn declared_for_all_inside(label: &str) -> Option<Declared> {
    let (declared, _) = Declared::split(label)?;
    (declared != Declared::Variable).then_some(declared)
}

/// The items of a `SecretList` have no `kind`, so a Secret's `type` counts too.
fn is_type_of_kubernetes_secret(type_name: &str) -> bool {
    matches!(type_name, "Secret" | "Opaque" | "helm.sh/release.v1")
        || type_name.starts_with("kubernetes.io/")
        || type_name.starts_with("bootstrap.kubernetes.io/")
}

/// Whether the name is like `DB_PASSWORD`.
fn is_variable(name: &str) -> bool {
    name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

fn is_listed(list: &[&str], text: &str) -> bool {
    position_in(list, text).is_some()
}

fn position_in(list: &[&str], text: &str) -> Option<usize> {
    list.iter().position(|listed| listed.eq_ignore_ascii_case(text))
}
