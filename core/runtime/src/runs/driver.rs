//! Takes a run from its latest checkpoint as far as it goes without a person. Every step can be
//! taken again after a crash: an operation's id follows from its place in the transcript.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use talon_domain::{
    ApprovalStatus, Command, Denial, Digest, Entry, Event, Method, Owed, PLAN_ACTION, Run,
    RunChange, RunId, RunStatus, RunStep, Said, Timestamp, ToolCall, Transcript,
};
use talon_domain::{OperationStatus, ReplyFault, Step};
use tokio_util::sync::CancellationToken;

use super::dialect::{Asking, Tool};
use crate::calls::{KeyHolder, ProxyAnswer, ProxyRequest, Relayed, ReplyBody};
use crate::{
    Acting, Active, Fault, HttpRequest, Origin, Resource, Talon, ToolResult, Undecided, now,
};

const INSTRUCTIONS: &str = "Carry out the user's task with the tools that you are given. A person may have to approve a call \
    before it runs. A refused call has had no effect: do not try to get around a refusal. End with a short report of what was done.";
const PLAN_FIRST: &str = "Write a plan for the user's task, and call no tool yet. Say which tools you would call, with which values, and why. \
    A person must approve the plan before you act, so reply with the whole plan and nothing else.";
const REVISING: Tool<'_> = Tool {
    name: PLAN_ACTION,
    description: "Submit a whole new plan for approval. Call it before you depart from the approved plan.",
    schema: r#"{"type":"object","additionalProperties":false,"required":["plan"],"properties":{"plan":{"type":"string"}}}"#,
};
const PLAN_VERSIONS_MAX: u32 = 5;
/// Of one result, as the model is given it.
const RESULT_BYTES_MAX: usize = 128 * 1024;
/// More than any model reads.
const REQUEST_BYTES_MAX: usize = 8 * 1024 * 1024;
const PROVIDER_ERROR_BYTES_MAX: usize = 512;

/// What comes of one step.
enum Next {
    Replied(Said, Option<String>),
    Answered(Said, Option<String>),
    End(RunStatus, &'static str, Option<String>),
    Retry(Duration),
    Wait,
}

fn failure(code: &'static str, message: impl Into<String>) -> Next {
    Next::End(RunStatus::Failed, code, Some(message.into()))
}

impl Talon {
    /// Returns when the run has ended or waits. `ended` cuts a model call short.
    pub(super) async fn drive(
        self: &Arc<Self>,
        id: RunId,
        ended: &CancellationToken,
    ) -> Result<(), Fault> {
        self.engine.submit(Command::Run(id, RunStep::Lapse)).await?;
        let mut known: Option<(Digest, Transcript)> = None;
        loop {
            let run = self.run(id).await?;
            if run.status.is_final()
                || run.awaited.as_ref().is_some_and(|it| it.status.is_open())
                || ended.is_cancelled()
            {
                return Ok(());
            }
            let transcript = match known.take().filter(|it| it.0 == run.checkpoint) {
                Some((_, transcript)) => Some(transcript),
                None => self.transcript(&run).await?,
            };
            let next = match transcript.as_ref().map(|it| (it, it.owed())) {
                None => Next::End(RunStatus::Failed, "checkpoint_unavailable", None),
                Some((it, Owed::ModelCall)) => ended
                    .run_until_cancelled(self.ask_model(&run, it))
                    .await
                    .unwrap_or(Ok(Next::Wait))?,
                Some((it, Owed::Result(call, place))) => {
                    self.answer_call(&run, it, (call, place)).await?
                }
                Some((it, Owed::PlanReview(plan))) => {
                    self.review_plan(&run, it, (plan, None)).await?
                }
                Some((_, Owed::Completion)) => Next::End(RunStatus::Completed, "completed", None),
            };
            match next {
                Next::Wait => return Ok(()),
                Next::Retry(pause) => {
                    _ = ended.run_until_cancelled(tokio::time::sleep(pause)).await
                }
                next => {
                    let saved = self.save(&run, next).await?;
                    known = saved.zip(transcript).map(|((checkpoint, said), mut transcript)| {
                        transcript.0.push(said);
                        (checkpoint, transcript)
                    });
                }
            }
        }
    }

    async fn save(&self, run: &Run, next: Next) -> Result<Option<(Digest, Said)>, Fault> {
        let (id, after) = (run.task.id, run.checkpoint);
        let seal = async |said: Said| {
            let (checkpoint, bytes) = self.contents.checkpoint(id, Some(after), &said);
            self.seal_checkpoint(run, checkpoint, bytes).await.map(|()| (checkpoint, said))
        };
        let (status, change, saved) = match next {
            Next::Replied(said, refusal) => {
                let saved = seal(said).await?;
                (
                    RunStatus::Running,
                    RunChange::Replied { checkpoint: saved.0, refusal: refusal.map(Into::into) },
                    Some(saved),
                )
            }
            Next::Answered(said, refusal) => {
                let saved = seal(said).await?;
                (
                    RunStatus::Running,
                    RunChange::Answered { checkpoint: saved.0, refusal: refusal.map(Into::into) },
                    Some(saved),
                )
            }
            Next::End(status, code, Some(message)) => (
                status,
                RunChange::Ended {
                    code: code.into(),
                    checkpoint: Some(seal(Said::Ending(message)).await?.0),
                },
                None,
            ),
            Next::End(status, code, None) => {
                (status, RunChange::Ended { code: code.into(), checkpoint: None }, None)
            }
            Next::Retry(_) | Next::Wait => return Ok(None),
        };
        let advanced =
            self.engine.submit(Command::Run(id, RunStep::Advance { after, change, status })).await;
        if advanced.is_err() && self.run(id).await?.erase_at.is_none() {
            // It was erased while this checkpoint was being sealed.
            self.contents.shelf_of_run(id).erase()?;
        }
        Ok(advanced.map(|_| saved)?)
    }

    async fn ask_model(
        self: &Arc<Self>,
        run: &Run,
        transcript: &Transcript,
    ) -> Result<Next, Fault> {
        let (task, active) = (&run.task, self.active()?);
        if run.steps >= task.max_steps {
            let message = format!(
                "the model had not finished after {} steps; raise policies.runs.max_steps",
                run.steps
            );
            return Ok(failure("step_limit_reached", message));
        }
        let (Some(provider), Some(asking)) =
            (active.generation.policy().providers.get(&task.provider), asking(&active, run))
        else {
            return Ok(failure(
                "config_changed",
                "the run's agent or provider has left the configuration",
            ));
        };
        let (path, body) = asking.request(provider, transcript);
        let body = bytes::Bytes::from(body.to_string());
        if body.len() > REQUEST_BYTES_MAX {
            return Ok(failure("transcript_too_large", "the run's conversation has passed 8 MiB"));
        }
        let share = self.share_of_agent(&task.owner.agent);
        let Ok(memory) = share.take(Resource::ModelRequests, body.len()) else {
            return Ok(Next::Retry(Duration::from_secs(1)));
        };
        let body = memory.attach(body);
        let (headers, body_bytes) =
            (vec![("content-type".into(), "application/json".into())], body.len() as u64);
        let http = HttpRequest {
            method: Method::Post,
            path: path.into(),
            query: String::new(),
            headers,
            body,
            body_bytes,
        };
        let answer = self
            .proxy(ProxyRequest {
                caller: KeyHolder::run(task),
                provider: task.provider.clone(),
                http,
            })
            .await;
        Ok(match answer {
            ProxyAnswer::Relayed(_, Relayed { status: 200..300, body, .. }) => {
                let whole =
                    if let ReplyBody::Whole(bytes) = body { bytes } else { Default::default() };
                asking.turn(provider.family, &whole).map_or_else(
                    |(code, why)| failure(code, why),
                    |it| Next::Replied(Said::Turn(it), None),
                )
            }
            ProxyAnswer::Relayed(_, Relayed { status, body, .. }) => {
                failure("provider_error", provider_error(status, &body))
            }
            ProxyAnswer::Denied(entry, denial) => denied(&entry, &denial),
            // The next start asks again.
            ProxyAnswer::Failed(..) if self.stopping.is_cancelled() => Next::Wait,
            ProxyAnswer::Failed(_, ending) => {
                failure("provider_error", format!("no provider answered ({ending})"))
            }
            ProxyAnswer::Undecided(Undecided::Counted(denial)) => match denial {
                Denial::RateLimited { retry_at, .. } => retry_when(retry_at),
                _ => failure(denial.code(), denial.message(None, "")),
            },
            ProxyAnswer::Undecided(_) => Next::Retry(Duration::from_secs(1)),
        })
    }

    async fn answer_call(
        self: &Arc<Self>,
        run: &Run,
        transcript: &Transcript,
        (call, place): (&ToolCall, usize),
    ) -> Result<Next, Fault> {
        if call.name == PLAN_ACTION {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            return self
                .review_plan(
                    run,
                    transcript,
                    (arguments["plan"].as_str().unwrap_or_default(), Some(place)),
                )
                .await;
        }
        let active = self.active()?;
        if active.redacts_for(&run.task.owner.agent)
            && run.awaited.is_none()
            && active.detectors(&run.task.owner.agent).has_placeholder(&call.arguments)
        {
            let why = "an argument holds a placeholder for a value that policy redacts; only policies.data_classification.pseudonyms restores those";
            return Ok(answered(ToolResult::refused("argument_redacted", why), true));
        }
        let result = self.call_for(run, place, (&call.name, &call.arguments)).await?;
        if let Some(it) =
            result.operation.as_ref().filter(|it| it.status == OperationStatus::Authorized)
        {
            // Its attempt was refused, and no one will make another.
            self.operate(it.intent.reference, Step::Cancel).await?;
            return Ok(answered(result, true));
        }
        Ok(if result.is_open() { Next::Wait } else { answered(result, true) })
    }

    /// `place` is that of the tool call which brought the plan, if one did.
    async fn review_plan(
        self: &Arc<Self>,
        run: &Run,
        transcript: &Transcript,
        (plan, place): (&str, Option<usize>),
    ) -> Result<Next, Fault> {
        if run.awaited.is_none() && run.plan.is_some_and(|it| it.version >= PLAN_VERSIONS_MAX) {
            return Ok(failure(
                "plan_limit_reached",
                format!("a run has at most {PLAN_VERSIONS_MAX} versions of its plan"),
            ));
        }
        let subject = json!({ "plan": plan, "task": transcript.prompt() }).to_string();
        let mut result = self.call_for(run, place.unwrap_or(0), (PLAN_ACTION, &subject)).await?;
        result.text = match result
            .operation
            .as_ref()
            .and_then(|it| Some(it.approval.as_ref()?.status))
        {
            Some(ApprovalStatus::Pending) => return Ok(Next::Wait),
            Some(ApprovalStatus::Expired) => {
                return Ok(Next::End(RunStatus::TimedOut, "plan_approval_expired", None));
            }
            Some(ApprovalStatus::Cancelled) => {
                return Ok(Next::End(RunStatus::Cancelled, "cancelled", None));
            }
            Some(ApprovalStatus::Approved) => {
                "The plan is approved. Carry it out. A call may still need an approval of its own."
                    .into()
            }
            Some(ApprovalStatus::Rejected) => result.text + "\nWrite a revised plan.",
            Some(ApprovalStatus::Invalidated) => {
                "The rule on plans has changed, and this one was not approved. Start again.".into()
            }
            None => result.text,
        };
        Ok(answered(result, place.is_some()))
    }

    async fn call_for(
        self: &Arc<Self>,
        run: &Run,
        place: usize,
        (name, arguments): (&str, &str),
    ) -> Result<ToolResult, Fault> {
        let id = format!("{}.{}.{place}", run.task.id, run.steps)
            .parse()
            .expect("these are an id's characters");
        let acting = Acting { owner: run.task.owner.clone(), sandbox: None };
        self.call_tool(&acting, (id, name, arguments), Origin::Run(run.task.id)).await
    }
}

fn asking<'a>(active: &'a Active, run: &'a Run) -> Option<Asking<'a>> {
    let (generation, task) = (&active.generation, &run.task);
    let (agent, rules) = (
        generation.agent(&task.owner.agent)?,
        generation.reply_rules(&task.owner.agent, Some(&task.provider))?,
    );
    let is_planning = agent.plan_review.is_some() && !run.has_approved_plan();
    let tools = generation.tools(&task.owner).map(|it| Tool {
        name: it.name.as_str(),
        description: it.action.described(),
        schema: &it.action.definition.schema,
    });
    let tools = tools.chain((agent.plan_review.is_some() && !is_planning).then_some(REVISING));
    let tools = tools
        .filter(|it| it.name.parse().is_ok_and(|name| rules.judge_tool(&name).is_none()))
        .collect();
    let instructions = if is_planning { PLAN_FIRST } else { INSTRUCTIONS };
    Some(Asking {
        model: &task.model,
        instructions,
        tools,
        is_planning,
        output_tokens: agent.runs.max_output_tokens,
    })
}

fn answered(ToolResult { mut text, code, .. }: ToolResult, is_a_call: bool) -> Next {
    if text.len() > RESULT_BYTES_MAX {
        text.truncate(text.floor_char_boundary(RESULT_BYTES_MAX));
        text += "\n[cut short]";
    }
    Next::Answered(
        if is_a_call {
            Said::Result { text, is_error: code.is_some() }
        } else {
            Said::Notice(text)
        },
        code,
    )
}

fn retry_when(at: Timestamp) -> Next {
    let micros_left = u64::try_from(at.micros() - now().micros()).unwrap_or(0);
    Next::Retry(Duration::from_micros(micros_left))
}

fn denied(entry: &Entry, denial: &Denial) -> Next {
    let Event::CallDecided(decided) = &entry.event else { return Next::Wait };
    match denial {
        Denial::RateLimited { retry_at, .. } => retry_when(*retry_at),
        Denial::RunEnded => Next::Wait,
        Denial::ReplyUnreadable(ReplyFault::Malformed) => {
            let text = "Your last reply was discarded: it is malformed, or calls a tool by a name that none has. None of its calls ran.";
            Next::Replied(Said::Notice(text.into()), Some(denial.code().into()))
        }
        Denial::ReplyCallsTool { tool, .. } => {
            let code = denial.code();
            let text = format!(
                "Your last reply was discarded ({code}): it called {tool}, which policy forbids. None of its calls ran."
            );
            Next::Replied(Said::Notice(text), Some(code.into()))
        }
        _ => {
            let verdict = &decided.verdict;
            failure(
                denial.code(),
                denial.message(
                    verdict.destination.as_ref().map(|it| &it.provider),
                    verdict.currency(),
                ),
            )
        }
    }
}

fn provider_error(status: u16, body: &ReplyBody) -> String {
    let body: Value = if let ReplyBody::Whole(bytes) = body {
        serde_json::from_slice(bytes).unwrap_or_default()
    } else {
        Value::Null
    };
    let said = body["error"]["message"].as_str().unwrap_or("no reason");
    format!(
        "the provider answered {status}: {}",
        &said[..said.floor_char_boundary(PROVIDER_ERROR_BYTES_MAX)]
    )
}
