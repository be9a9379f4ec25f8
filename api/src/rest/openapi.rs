//! Adds a route and its description in one call, so that the two cannot drift apart. A route's
//! `security` comes from the rule of its permit.

use axum::handler::Handler;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Map, Value, json};
use talon_runtime::{AccessRule, CallerKind, Permit, ReadPermit};

use crate::app::App;
use crate::error::ErrorBody;
use crate::http::routing::{EnforcedBy, RouteEntry, RouteSpec, RouteTable};

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// These query parameters count as absent when they are empty.
const MAY_BE_BLANK: [&str; 2] = ["tenant_id", "agent_id"];

/// The body of a request or of an answer.
#[derive(Clone, Copy)]
struct Content {
    media_type: &'static str,
    schema: SchemaOf,
}

impl Content {
    fn json<T: JsonSchema>() -> Self {
        Self { media_type: "application/json", schema: SchemaGenerator::subschema_for::<T> }
    }

    fn describe(self, schemas: &mut SchemaGenerator) -> Value {
        json!({ self.media_type: { "schema": (self.schema)(schemas) } })
    }
}

/// What the OpenAPI document says of a route, besides its address and its permit.
pub(super) struct Description {
    summary: &'static str,
    query: Option<SchemaOf>,
    body: Option<Content>,
    statuses: &'static [u16],
    /// The forms in which the answer can come.
    answers: Vec<Content>,
}

/// Describes a route that answers 204, until it is told otherwise.
pub(super) fn summary(summary: &'static str) -> Description {
    Description { summary, query: None, body: None, statuses: &[204], answers: Vec::new() }
}

impl Description {
    /// The fields of `T` are the route's query parameters.
    pub(super) fn query<T: JsonSchema>(self) -> Self {
        Self { query: Some(T::json_schema), ..self }
    }

    /// The route takes a `T` as JSON.
    pub(super) fn body<T: JsonSchema>(self) -> Self {
        Self { body: Some(Content::json::<T>()), ..self }
    }

    /// The route answers 200 with a `T` as JSON.
    pub(super) fn gives<T: JsonSchema>(self) -> Self {
        self.answers_with(Content::json::<T>())
    }

    /// The route answers 200 with something that is not JSON. After `gives`, it is a second form.
    pub(super) fn sends(self, media_type: &'static str) -> Self {
        self.answers_with(Content { media_type, ..Content::json::<Value>() })
    }

    fn answers_with(mut self, content: Content) -> Self {
        self.answers.push(content);
        Self { statuses: &[200], ..self }
    }

    /// The answer comes with any of these statuses. This must follow `gives` or `sends`.
    pub(super) fn with_statuses(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }

    fn operation(&self, route: &RouteEntry, schemas: &mut SchemaGenerator) -> Value {
        let mut parameters = path_parameters(route.path);
        if let Some(query) = self.query {
            parameters.extend(query_parameters(query(schemas)));
        }
        let schemes = route.rule.map(security_schemes).unwrap_or_default();
        let security: Vec<_> = schemes.into_iter().map(|scheme| json!({ scheme: [] })).collect();
        let mut operation = json!({
            "summary": self.summary,
            "security": security,
            "parameters": parameters,
            "responses": self.responses(schemas),
        });
        if let Some(body) = self.body {
            operation["requestBody"] =
                json!({ "required": true, "content": body.describe(schemas) });
        }
        operation
    }

    fn responses(&self, schemas: &mut SchemaGenerator) -> Value {
        let refusal = Content::json::<ErrorBody>().describe(schemas);
        let mut responses =
            json!({ "default": { "description": "A refusal, with its code", "content": refusal } });
        for status in self.statuses {
            let response = &mut responses[status.to_string()];
            response["description"] = json!(self.summary);
            for answer in &self.answers {
                response["content"][answer.media_type] =
                    json!({ "schema": (answer.schema)(schemas) });
            }
        }
        responses
    }
}

fn path_parameters(path: &str) -> Vec<Value> {
    let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let described = names.map(
        |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }),
    );
    described.collect()
}

fn query_parameters(query: Schema) -> Vec<Value> {
    let Some(Value::Object(fields)) = query.get("properties") else { return Vec::new() };
    let mut parameters = Vec::new();
    for (name, schema) in fields {
        let schema = if MAY_BE_BLANK.contains(&name.as_str()) {
            json!({ "anyOf": [schema, { "const": "" }] })
        } else {
            schema.clone()
        };
        parameters.push(json!({ "name": name, "in": "query", "schema": schema }));
    }
    parameters
}

/// The names of the keys that a rule lets in.
fn security_schemes(rule: AccessRule) -> Vec<&'static str> {
    let mut schemes = Vec::new();
    for kind in rule.allows {
        let scheme = match kind {
            CallerKind::Admin => "admin_key",
            // The document does not tell a read-only key for one tenant from one for all.
            CallerKind::Auditor | CallerKind::TenantReader => "read_only_key",
            CallerKind::Approver => "approver_credential",
            CallerKind::Agent => "agent_key",
            CallerKind::Person => "login_token",
        };
        if !schemes.contains(&scheme) {
            schemes.push(scheme);
        }
    }
    schemes
}

/// A table in which every route has a description.
#[derive(Default)]
pub(crate) struct DocumentedRoutes {
    table: RouteTable,
    descriptions: Vec<(RouteEntry, Description)>,
}

impl DocumentedRoutes {
    pub(super) fn add<P: EnforcedBy<Arguments>, Arguments: 'static>(
        &mut self,
        route: RouteSpec<P>,
        handler: impl Handler<Arguments, App>,
        description: Description,
    ) {
        let entry = self.table.add(route, handler);
        self.descriptions.push((entry, description));
    }

    pub(crate) fn into_table(self) -> RouteTable {
        self.table
    }

    pub(super) fn into_document(self) -> Value {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        let mut schemas = settings.into_generator();
        let mut paths = json!({});
        for (route, description) in &self.descriptions {
            let method = route.method.as_str().to_lowercase();
            paths[route.path][method] = description.operation(route, &mut schemas);
        }
        let mut keys = Map::new();
        // Every kind of key may read.
        for scheme in security_schemes(ReadPermit::RULE) {
            keys.insert(scheme.into(), json!({ "type": "http", "scheme": "bearer" }));
        }
        let description =
            "From `talon login`. It also counts as the key of each role that its person has.";
        keys.insert(
            "login_token".into(),
            json!({ "type": "http", "scheme": "bearer", "description": description }),
        );
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Talon", "version": env!("CARGO_PKG_VERSION") },
            "paths": paths,
            "components": { "schemas": schemas.take_definitions(true), "securitySchemes": keys },
        })
    }
}
