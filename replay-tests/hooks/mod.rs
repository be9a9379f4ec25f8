//! Tests OpenShell's response and WebSocket hooks.

mod held_streams;
mod responses;
mod watched_streams;
mod websockets;

use talon_proto::HttpRequestEvaluation;
use talon_standins::{Delivery, Dialect, Request, ResponseStage, Turn};

use crate::rig::*;

const JSON: (&str, &str) = ("content-type", "application/json");
const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
/// The cost of 50 input and 40 output tokens.
const COST: f64 = 0.0000315;

pub(crate) async fn hooked(baseline: &str, more: &str) -> Rig {
    let site = site(baseline, "");
    site.govern_responses(more).unwrap();
    Rig::on(site).await
}

pub(crate) fn streamed() -> Request {
    Request::chat("a", Dialect::Chat.request("hi", true).2.to_string())
}

fn saying(text: &str) -> String {
    Dialect::Chat.whole(&Turn::saying(&[text])).to_string()
}

impl Rig {
    pub(crate) async fn allowed(&self, request: &Request) -> HttpRequestEvaluation {
        let asked = request.evaluation();
        let token = self.site.gateway.token("a");
        assert_eq!(
            self.supervisor.evaluate(asked.clone(), Some(&token)).await.unwrap().reason_code,
            ""
        );
        asked
    }

    async fn begin(
        &self,
        asked: &HttpRequestEvaluation,
        status: u16,
        headers: &[(&str, &str)],
    ) -> ResponseStage {
        let token = self.site.gateway.token(&asked.context.as_ref().unwrap().sandbox_id);
        self.supervisor
            .begin_response((asked, Some(&token)), status, headers.iter().copied())
            .await
            .unwrap()
    }

    /// Takes a response through the hook. Returns the body that the sandbox gets, or the reason
    /// code.
    pub(crate) async fn respond(
        &self,
        asked: &HttpRequestEvaluation,
        head: (u16, &[(&str, &str)]),
        body: &str,
    ) -> String {
        let mut stage = self.begin(asked, head.0, head.1).await;
        stage.send(body.as_bytes()).await.unwrap();
        let Delivery { body, blocked } = stage.finish().await.unwrap();
        blocked.unwrap_or_else(|| String::from_utf8(body).unwrap())
    }

    async fn spent(&self) -> f64 {
        self.admin("GET /v1/agents/a").await["budgets"][0]["spent"].as_f64().unwrap()
    }
}
