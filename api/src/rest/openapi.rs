//! Adds a route and its description in one call, so that the two cannot drift apart.

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::on;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::App;
use super::error::ErrorBody;

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// The credentials that open a route.
pub(super) type Keys = &'static [&'static str];
pub(super) const OPEN: Keys = &[];
pub(super) const ADMIN: Keys = &["admin_key"];
/// The read-only key must be for every tenant.
pub(super) const AUDITOR: Keys = &["admin_key", "read_only_key"];
pub(super) const AGENT: Keys = &["agent_key"];
pub(super) const APPROVER: Keys = &["approver_credential"];
pub(super) const ANY: Keys = &["admin_key", "read_only_key", "approver_credential", "agent_key"];

pub(super) struct Doc {
    summary: &'static str,
    keys: Keys,
    query: Option<SchemaOf>,
    body: Option<SchemaOf>,
    answers: (&'static [u16], Option<(&'static str, SchemaOf)>),
}

/// A route that answers 204, until it is told otherwise.
pub(super) fn doc(keys: Keys, summary: &'static str) -> Doc {
    Doc { summary, keys, query: None, body: None, answers: (&[204], None) }
}

impl Doc {
    pub(super) fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    pub(super) fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(SchemaGenerator::subschema_for::<T>), ..self }
    }

    pub(super) fn gives<T: JsonSchema>(self) -> Self {
        Self {
            answers: (&[200], Some(("application/json", SchemaGenerator::subschema_for::<T>))),
            ..self
        }
    }

    /// For an answer that is not JSON.
    pub(super) fn sends(self, media_type: &'static str) -> Self {
        Self {
            answers: (&[200], Some((media_type, SchemaGenerator::subschema_for::<Value>))),
            ..self
        }
    }

    pub(super) fn with_status(self, statuses: &'static [u16]) -> Self {
        Self { answers: (statuses, self.answers.1), ..self }
    }

    fn operation(&self, path: &str, schemas: &mut SchemaGenerator) -> Value {
        let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = in_path.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let query = self.query.map(|query| query(schemas).to_value()).unwrap_or_default();
        let in_query = query["properties"].as_object().into_iter().flatten();
        let in_query = in_query.map(|(name, schema)| {
            // These two count as absent when they are empty.
            let or_blank = ["tenant_id", "agent_id"]
                .contains(&name.as_str())
                .then(|| json!({ "anyOf": [schema, { "const": "" }] }));
            json!({ "name": name, "in": "query", "schema": or_blank.as_ref().unwrap_or(schema) })
        });
        let mut content =
            |(kind, schema): (&str, SchemaOf)| json!({ kind: { "schema": schema(schemas) } });

        let refusal = content(("application/json", SchemaGenerator::subschema_for::<ErrorBody>));
        let mut responses =
            json!({ "default": { "description": "A refusal, with its code", "content": refusal } });
        for status in self.answers.0 {
            let response = &mut responses[status.to_string()];
            response["description"] = json!(self.summary);
            self.answers.1.into_iter().for_each(|answer| response["content"] = content(answer));
        }
        let mut operation = json!({
            "summary": self.summary,
            "security": self.keys.iter().map(|key| json!({ *key: [] })).collect::<Vec<_>>(),
            "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
            "responses": responses,
        });
        if let Some(body) = self.body {
            operation["requestBody"] =
                json!({ "required": true, "content": content(("application/json", body)) });
        }
        operation
    }
}

#[derive(Default)]
pub(super) struct Routes {
    router: Router<App>,
    docs: Vec<(Method, &'static str, Doc)>,
}

impl Routes {
    /// `route` is a method and a path.
    pub(super) fn add<H: Handler<T, App>, T: 'static>(
        &mut self,
        route: &'static str,
        handler: H,
        doc: Doc,
    ) {
        let parsed = route.split_once(' ').and_then(|(method, path)| {
            let method: Method = method.parse().ok()?;
            Some((method.clone().try_into().ok()?, method, path))
        });
        let (filter, method, path) = parsed.expect("a route is a method and a path");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        self.docs.push((method, path, doc));
    }

    /// Those that take no key.
    pub(super) fn open_paths(&self) -> Vec<&'static str> {
        self.docs
            .iter()
            .filter(|(_, _, doc)| doc.keys.is_empty())
            .map(|(_, path, _)| *path)
            .collect()
    }

    pub(super) fn into_router(self) -> Router<App> {
        self.router
    }

    pub(super) fn into_document(self) -> Value {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        let (mut schemas, mut paths) = (settings.into_generator(), json!({}));
        for (method, path, doc) in &self.docs {
            paths[path][method.as_str().to_lowercase()] = doc.operation(path, &mut schemas);
        }
        let bearer = |key: &&str| (key.to_string(), json!({ "type": "http", "scheme": "bearer" }));
        let keys: serde_json::Map<_, _> = ANY.iter().map(bearer).collect();
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Talon", "version": env!("CARGO_PKG_VERSION") },
            "paths": paths,
            "components": { "schemas": schemas.take_definitions(true), "securitySchemes": keys },
        })
    }
}
