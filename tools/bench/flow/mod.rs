//! Inspection with flow rules against plain inspection of the same request.

mod histories;

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use talon_domain::flow::{FlowRules, Origin, TracedCall};
use talon_domain::policy::{Agent, Organization};
use talon_domain::route::Route;
use talon_inspect::flow::{RuledCall, Tracer};
use talon_inspect::{Detectors, Request, inspect};

use self::histories::{
    IN_TRUSTED_RESULT, IN_UNTRUSTED_RESULT, NOWHERE, OF_USER, RULED_ARGUMENT, RULED_TOOL, Results,
    TRUSTED_TOOL, UNTRUSTED_TOOL, Values, history,
};
use crate::measure::{Comparison, median, micros};

const BODY_BYTES: usize = 200_000;
const LONG_BODY_BYTES: usize = 2_000_000;
/// The work with and without flow rules takes turns this often.
const TURNS: usize = 200;

/// The values that a call may have, with the origin that tracing must find for them.
const CASES: [(&str, Values, Origin); 4] = [
    ("the user's", OF_USER, Origin::User),
    ("in a trusted result", IN_TRUSTED_RESULT, Origin::TrustedResult),
    ("in an untrusted result", IN_UNTRUSTED_RESULT, Origin::UntrustedResult),
    ("nowhere", NOWHERE, Origin::Model),
];

pub(crate) fn run() -> Result<()> {
    let organization = Organization::default();
    let agent = agent_with_a_rule()?;
    let tracer = Tracer {
        rules: FlowRules::of(&organization, &agent).context("the agent has no flow rules")?,
        detectors: &Detectors::default(),
        pseudonyms: None,
        allow_lists: &BTreeMap::new(),
    };
    println!("with flow rules / plain inspection, for an address, an IBAN and a link");
    for results in [Results::Mail, Results::JsonRecords, Results::SourceCode] {
        for (trust, main_tool) in [("trusted", TRUSTED_TOOL), ("untrusted", UNTRUSTED_TOOL)] {
            println!("200 KB of {}, mostly {trust}", results.name());
            let body = history(results, main_tool, BODY_BYTES)?;
            report_cases(tracer, &body)?;
            report_growth(tracer, &body, &history(results, main_tool, LONG_BODY_BYTES)?)?;
        }
    }
    Ok(())
}

fn agent_with_a_rule() -> Result<Agent> {
    let rule = json!({
        "tools": [RULED_TOOL],
        "arguments": [RULED_ARGUMENT],
        "links": true,
        "origin": "trusted",
        "consequence": "deny",
    });
    let mut agent = Agent::default();
    let policy = json!({ "untrusted_tools": ["read_*"], "rules": { "recipients": rule } });
    agent.rules.flow = serde_json::from_value(policy)?;
    Ok(agent)
}

fn report_cases(tracer: Tracer<'_>, body: &str) -> Result<()> {
    let Comparison { floor, ours } = times_in_micros(tracer, body, &[])?;
    println!("  {:<34} {:>5.2}   {ours:.0} against {floor:.0} µs", "no ruled call", ours / floor);
    for (case, values, origin) in CASES {
        print!("  {:<34}", format!("the value is {case}"));
        for value in [values.address, values.iban, values.link] {
            let calls = [call_with(value)?];
            let traced = inspect_and_trace(tracer, &request_with(body), &calls)?;
            let found = traced[0].traces[0].origin;
            ensure!(found == origin, "{value} has the origin {found:?}, and not {origin:?}");
            let Comparison { floor, ours } = times_in_micros(tracer, body, &calls)?;
            print!(" {:>5.2}", ours / floor);
        }
        println!();
    }
    Ok(())
}

/// A value that is nowhere has all of the conversation searched.
fn report_growth(tracer: Tracer<'_>, body: &str, long_body: &str) -> Result<()> {
    let calls = [call_with(NOWHERE.iban)?];
    let short = times_in_micros(tracer, body, &calls)?;
    let long = times_in_micros(tracer, long_body, &calls)?;
    println!(
        "  {:<34} {:>5.2}   {:.0} against {:.0} µs; plain inspection grows {:.2} times",
        "2 MB / 200 KB, an IBAN nowhere",
        long.ours / short.ours,
        long.ours,
        short.ours,
        long.floor / short.floor,
    );
    Ok(())
}

fn call_with(value: &str) -> Result<RuledCall> {
    let arguments = json!({ RULED_ARGUMENT: value, "text": "The replacements are on their way." });
    Ok(RuledCall { tool: RULED_TOOL.parse()?, arguments: arguments.to_string() })
}

fn request_with(body: &str) -> Request<'_> {
    Request {
        route: Route::Messages,
        body: body.as_bytes(),
        query: "",
        content_encoding: None,
        model: None,
        finds_repeats: false,
    }
}

/// Does what the proxy does with a request's body, before it is sent and when its reply has these calls.
fn inspect_and_trace(
    tracer: Tracer<'_>,
    request: &Request<'_>,
    calls: &[RuledCall],
) -> Result<Vec<TracedCall>> {
    let inspection = inspect(tracer.detectors, request).ok().context("the request is invalid")?;
    let flow = inspection.flow(request.route, tracer.rules, tracer.detectors);
    // The proxy does not keep the parsed body while it waits for the reply.
    drop(inspection);
    ensure!(flow.shows_untrusted, "the history does not turn the rules on");
    if calls.is_empty() {
        return Ok(Vec::new());
    }
    Ok(tracer.trace_reply(request.body, true, calls))
}

/// Returns the median times of plain inspection, and of inspection with flow rules.
fn times_in_micros(tracer: Tracer<'_>, body: &str, calls: &[RuledCall]) -> Result<Comparison> {
    let request = request_with(body);
    let mut plain_times = Vec::new();
    let mut flow_times = Vec::new();
    for _ in 0..TURNS {
        let start = Instant::now();
        drop(black_box(inspect(tracer.detectors, black_box(&request))));
        plain_times.push(micros(start.elapsed()));

        let start = Instant::now();
        black_box(inspect_and_trace(tracer, black_box(&request), calls)?);
        flow_times.push(micros(start.elapsed()));
    }
    Ok(Comparison { floor: median(plain_times), ours: median(flow_times) })
}
