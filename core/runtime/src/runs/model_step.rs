//! The step in which a run asks its model.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use talon_domain::action::PLAN_ACTION;
use talon_domain::call::{Ending, Method, ReplyFault};
use talon_domain::denial::Denial;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::ToolName;
use talon_domain::policy::Agent;
use talon_domain::run::{Run, Said, Task, Transcript, Turn};
use talon_domain::time::Timestamp;
use talon_inspect::providers::{RunModel, RunPrompt, RunReply, RunTool, StopReason};

use super::chain::Chain;
use super::step::Next;
use crate::admission::pool::Resource;
use crate::admission::service::Admission;
use crate::calls::proxy::answer::{ProxyAnswer, ReplyBody};
use crate::calls::proxy::request::{FallbackRequest, KeyHolder, ProxyRequest};
use crate::calls::service::Calls;
use crate::error::Fault;
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::refusals::undecided::Undecided;
use crate::requests::http::HttpRequest;
use crate::support::now;

const INSTRUCTIONS: &str = "Carry out the user's task with the tools that you are given. A person may have to approve a call \
    before it runs. A refused call has had no effect: do not try to get around a refusal. End with a short report of what was done.";
/// This follows the instructions in all of a run's requests, also once its plan is approved. A model's signed
/// reasoning is bound to the system prompt and the tools, so neither may change on the way.
const PLAN_FIRST: &str = "A person must approve your plan before you act. Until you are told that it is approved, call no tool, and \
    reply with the whole plan and nothing else: say which tools you would call, with which values, and why.";
const REVISE_PLAN: RunTool<'_> = RunTool {
    name: PLAN_ACTION,
    description: "Submit a whole new plan for approval. Call it only after a plan was approved, before you depart from that.",
    schema: r#"{"type":"object","additionalProperties":false,"required":["plan"],"properties":{"plan":{"type":"string"}}}"#,
};
/// This is more than any model reads.
const REQUEST_BYTES_MAX: usize = 8 * 1024 * 1024;
const TOOL_CALLS_MAX: usize = 64;
const PROVIDER_ERROR_BYTES_MAX: usize = 512;
/// A call that Talon had no room for, or could not log, is made again after this.
const RETRY_UNDECIDED: Duration = Duration::from_secs(1);

pub(super) struct ModelSteps {
    pub(super) policy: Arc<LivePolicy>,
    pub(super) admission: Arc<Admission>,
    pub(super) calls: Arc<Calls>,
}

impl ModelSteps {
    pub(super) async fn ask(&self, run: &Run, transcript: &Transcript) -> Result<Next, Fault> {
        let task = &run.task;
        if run.steps >= task.max_steps {
            let message = format!(
                "the model had not finished after {} steps; raise policies.runs.max_steps",
                run.steps
            );
            return Ok(Next::failure("step_limit_reached", message));
        }
        let active = self.policy.active()?;
        let provider = active.generation.policy().providers.get(&task.provider);
        let agent = active.generation.agent(&task.owner.agent);
        let (Some(provider), Some(agent)) = (provider, agent) else {
            let message = "the run's agent or provider has left the configuration";
            return Ok(Next::failure("config_changed", message));
        };
        let is_planning = agent.plan_review.is_some() && !run.has_approved_plan();
        let prompt = RunPrompt {
            model: &task.model,
            instructions: &instructions_for(agent),
            transcript,
            tools: &tools_to_offer(&active, agent, run),
            is_planning,
            output_tokens: agent.runs.max_output_tokens,
        };
        let chain = Chain::of(active.generation.policy(), task, provider, transcript);
        Ok(self.ask_until_understood(task, chain, &prompt).await)
    }

    /// Asks again, in another way, for as long as the provider's error shows one.
    async fn ask_until_understood(
        &self,
        task: &Task,
        mut chain: Chain<'_>,
        prompt: &RunPrompt<'_>,
    ) -> Next {
        let mut errors = Vec::new();
        loop {
            let request = match self.proxy_request(task, &chain, prompt) {
                Ok(request) => request,
                Err(instead) => return *instead,
            };
            let (entry, reply) = match self.calls.proxy(request).await {
                ProxyAnswer::Relayed(entry, reply) => (entry, reply),
                ProxyAnswer::Denied(entry, denial) => return after_denial(&entry, &denial),
                ProxyAnswer::Failed(_, ending) => return self.after_failure(ending),
                ProxyAnswer::Undecided(undecided) => return after_no_decision(undecided),
            };
            let body = whole(&reply.body);
            let model = chain.model_at(position_in_chain(&entry));
            if (200..300).contains(&reply.status) {
                return after_reply(model.reply(body), prompt.is_planning);
            }
            errors.push(provider_error(reply.status, body));
            if !model.adapt_to_error(prompt.transcript, reply.status, body) {
                return Next::failure("provider_error", errors.join("; asked in another way, "));
            }
        }
    }

    /// The error is what the run does instead of sending the request.
    fn proxy_request(
        &self,
        task: &Task,
        chain: &Chain<'_>,
        prompt: &RunPrompt<'_>,
    ) -> Result<ProxyRequest, Box<Next>> {
        let http = self.http_request(task, &chain.primary, prompt)?;
        let mut for_fallbacks = Vec::new();
        for fallback in &chain.fallbacks {
            for_fallbacks.push(FallbackRequest {
                position: fallback.position,
                provider: fallback.provider.clone(),
                http: self.http_request(task, &fallback.model, prompt)?,
            });
        }
        let provider = task.provider.clone();
        Ok(ProxyRequest { caller: KeyHolder::run(task), provider, http, for_fallbacks })
    }

    fn http_request(
        &self,
        task: &Task,
        model: &RunModel<'_>,
        prompt: &RunPrompt<'_>,
    ) -> Result<HttpRequest, Box<Next>> {
        let request = model.request(prompt);
        let body = Bytes::from(request.body.to_string());
        if body.len() > REQUEST_BYTES_MAX {
            let message = "the run's conversation has passed 8 MiB";
            return Err(Box::new(Next::failure("transcript_too_large", message)));
        }
        let share = self.admission.share_of_agent(&task.owner.agent);
        let Ok(memory) = share.take(Resource::ModelRequests, body.len()) else {
            return Err(Box::new(Next::Retry(RETRY_UNDECIDED)));
        };
        Ok(json_post(request.path, memory.attach(body)))
    }

    fn after_failure(&self, ending: Ending) -> Next {
        if self.calls.is_stopping() {
            // The next start asks again.
            return Next::Wait;
        }
        Next::failure("provider_error", format!("no provider answered ({ending})"))
    }
}

fn after_no_decision(undecided: Undecided) -> Next {
    match undecided {
        Undecided::Counted(denial) => match denial.retry_at() {
            Some(retry_at) => retry_at_time(retry_at),
            None => Next::failure(denial.code(), denial.message(None, "")),
        },
        _ => Next::Retry(RETRY_UNDECIDED),
    }
}

/// Which provider this try went to. The run's own is at 0, and its fallbacks follow.
fn position_in_chain(entry: &Entry) -> usize {
    let Event::CallDecided(decided) = &entry.event else { return 0 };
    decided.call.later().map_or(0, |later| later.position.into())
}

fn instructions_for(agent: &Agent) -> String {
    if agent.plan_review.is_some() {
        format!("{INSTRUCTIONS} {PLAN_FIRST}")
    } else {
        INSTRUCTIONS.into()
    }
}

fn tools_to_offer<'a>(active: &'a Active, agent: &Agent, run: &'a Run) -> Vec<RunTool<'a>> {
    let task = &run.task;
    let Some(rules) = active.generation.reply_rules(&task.owner.agent, Some(&task.provider)) else {
        return Vec::new();
    };
    let mut tools = Vec::new();
    for governed in active.generation.tools(&task.owner) {
        tools.push(RunTool {
            name: governed.name.as_str(),
            description: governed.action.described(),
            schema: &governed.action.definition.schema,
        });
    }
    if agent.plan_review.is_some() {
        tools.push(REVISE_PLAN);
    }
    // A reply that called a forbidden tool would be discarded, so the model is not shown one.
    tools.retain(|tool| tool.name.parse().is_ok_and(|name| rules.judge_tool(&name).is_none()));
    tools
}

fn after_reply(reply: Option<RunReply>, was_planning: bool) -> Next {
    let malformed = |message| Next::failure("model_reply_malformed", message);
    let Some(RunReply { turn, stop_reason }) = reply else {
        return malformed("the model's reply is not in its provider's format");
    };
    if stop_reason == StopReason::Filtered {
        Next::failure("model_reply_filtered", "the provider stopped the reply for its content")
    } else if stop_reason == StopReason::Truncated {
        // Half of a call's arguments can be a valid call.
        let message = "the model's reply reached its limit; raise policies.runs.max_output_tokens";
        Next::failure("model_reply_truncated", message)
    } else if turn.calls.len() > TOOL_CALLS_MAX {
        malformed("the model's reply has more than 64 tool calls")
    } else if turn.calls.is_empty() && turn.text.trim().is_empty() {
        malformed("the model's reply has neither text nor a tool call")
    } else if turn.calls.iter().any(|call| call.name.parse::<ToolName>().is_err()) {
        // The proxy passes a garbled name on. A provider would refuse it in the next request.
        discard_malformed_reply()
    } else {
        Next::Replied { said: Said::Turn(Turn { was_planning, ..turn }), refusal: None }
    }
}

fn discard_malformed_reply() -> Next {
    let notice = "Your last reply was discarded: it is malformed, or calls a tool by a name that none has. None of its calls ran.";
    let code = Denial::ReplyUnreadable(ReplyFault::Malformed).code();
    Next::Replied { said: Said::Notice(notice.into()), refusal: Some(code.into()) }
}

fn json_post(path: String, body: Bytes) -> HttpRequest {
    HttpRequest {
        method: Method::Post,
        path,
        query: String::new(),
        headers: vec![("content-type".into(), "application/json".into())],
        body_bytes: body.len() as u64,
        body,
    }
}

/// A run asks for no stream, so one counts as an empty reply.
fn whole(body: &ReplyBody) -> &[u8] {
    match body {
        ReplyBody::Whole(bytes) => bytes,
        ReplyBody::Stream(_) => &[],
    }
}

fn retry_at_time(at: Timestamp) -> Next {
    let micros_left = u64::try_from(at.micros() - now().micros()).unwrap_or(0);
    Next::Retry(Duration::from_micros(micros_left))
}

/// A model that can do better is told why its reply was discarded. That counts as a step, and is charged.
fn after_denial(entry: &Entry, denial: &Denial) -> Next {
    let Event::CallDecided(decided) = &entry.event else { return Next::Wait };
    if let Some(retry_at) = denial.retry_at() {
        return retry_at_time(retry_at);
    }
    let code = denial.code();
    let notice = match denial {
        Denial::RunEnded => return Next::Wait,
        Denial::ReplyUnreadable(ReplyFault::Malformed) => return discard_malformed_reply(),
        Denial::ReplyCallsTool { tool, .. } => format!(
            "Your last reply was discarded ({code}): it called {tool}, which policy forbids. None of its calls ran."
        ),
        _ => {
            let verdict = &decided.verdict;
            let provider = verdict.destination.as_ref().map(|destination| &destination.provider);
            return Next::failure(code, denial.message(provider, verdict.currency()));
        }
    };
    Next::Replied { said: Said::Notice(notice), refusal: Some(code.into()) }
}

fn provider_error(status: u16, body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    // Mistral has its message at the top, and Ollama has only a string.
    let places = [&body["error"]["message"], &body["message"], &body["error"], &body["detail"]];
    let reason = places.into_iter().find_map(Value::as_str).unwrap_or("no reason");
    let reason = &reason[..reason.floor_char_boundary(PROVIDER_ERROR_BYTES_MAX)];
    format!("the provider answered {status}: {reason}")
}
