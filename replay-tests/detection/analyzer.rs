//! A stand-in for Presidio's analyzer, which knows two names. `lanes` tries the real one.

use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

const KNOWN: [(&str, &str, f64); 3] =
    [("Zoë Müller", "PERSON", 0.85), ("Lisbon", "LOCATION", 0.85), ("Mercury", "PERSON", 0.2)];

#[derive(Clone, Default)]
pub(crate) enum Behaviour {
    #[default]
    Works,
    Hangs,
    Answers(StatusCode, Value),
}

#[derive(Clone, Default)]
pub(crate) struct Analyzer {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Value>>>,
    behaviour: Arc<Mutex<Behaviour>>,
}

impl Analyzer {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let analyzer =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), ..Self::default() };
        let router = Router::new().route("/analyze", post(analyze)).with_state(analyzer.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        analyzer
    }

    /// Returns the `scanner:` block for this stand-in. `more` is further keys, each after a comma.
    pub(crate) fn block(&self, more: &str) -> String {
        format!("scanner: {{type: presidio, endpoint: '{}'{more}}}", self.url)
    }

    pub(crate) fn will(&self, behaviour: Behaviour) {
        *self.behaviour.lock().unwrap() = behaviour;
    }

    pub(crate) fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    pub(crate) fn take_texts(&self) -> Vec<String> {
        self.take_requests()
            .iter()
            .map(|request| request["text"].as_str().unwrap().into())
            .collect()
    }
}

async fn analyze(
    State(analyzer): State<Analyzer>,
    Json(request): Json<Value>,
) -> (StatusCode, Json<Value>) {
    let text = request["text"].as_str().unwrap().to_owned();
    analyzer.requests.lock().unwrap().push(request);
    let behaviour = analyzer.behaviour.lock().unwrap().clone();
    match behaviour {
        Behaviour::Works => (StatusCode::OK, Json(results_in(&text).into())),
        Behaviour::Hangs => std::future::pending().await,
        Behaviour::Answers(status, body) => (status, Json(body)),
    }
}

fn results_in(text: &str) -> Vec<Value> {
    let mut results = Vec::new();
    for (name, kind, score) in KNOWN {
        for (at, _) in text.match_indices(name) {
            let start = text[..at].chars().count();
            let end = start + name.chars().count();
            results
                .push(json!({ "entity_type": kind, "start": start, "end": end, "score": score }));
        }
    }
    results
}
