//! The middleware as `h2load` measures it, against nginx answering the same requests by itself.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use prost::Message;
use talon_standins::Request;

use crate::child::output_of;
use crate::contest::{Contender, Generator, IN_FLIGHT, Throughput, compare_throughput};
use crate::fleet::{Fleet, Route};
use crate::middleware_load::{Hooks, IN_FLIGHT_PER_CONNECTION};
use crate::nginx;
use crate::traffic::{self, BODY_BYTES, Call, SESSION_HEADER, agent_name};

const METHOD: &str = "/openshell.middleware.v1.SupervisorMiddleware/EvaluateHttpRequest";
/// The length of the first round goes by this guess.
const FIRST_CALLS_PER_SECOND: f64 = 5000.0;

pub(crate) async fn run() -> Result<()> {
    let fleet = Fleet::start(Route::Middleware(Hooks::Request))?;
    let (nginx, nginx_url) = nginx::answering(&fleet.site).await?;

    // h2load repeats one request, so there is one agent and one session.
    let call = Call { number: 0 };
    let agent = agent_name(call.agent());
    let request = Request::chat(&agent, traffic::body()).header(SESSION_HEADER, &call.session_id());
    fleet.site.write("evaluation.grpc", grpc_frame(&request.evaluation())?)?;
    let h2load = |url: &str, answer_bytes_min| H2load {
        url: format!("{url}{METHOD}"),
        token: fleet.site.gateway.token(&agent),
        message_file: fleet.site.path("evaluation.grpc"),
        answer_bytes_min,
        calls_per_second: FIRST_CALLS_PER_SECOND,
    };

    // Only an answer that holds a redacted body is as long as the request's.
    let mut talon = fleet.contender("Talon", h2load(&fleet.server.middleware, BODY_BYTES));
    let mut floors = [Contender::new("nginx", None, h2load(&nginx_url, 0))];
    let what = "middleware by h2load, 64 in flight";
    compare_throughput(what, IN_FLIGHT, &mut talon, &mut floors).await?;
    // nginx keeps its files in the fleet's directory, so it must end first.
    drop(nginx);

    // A denial has the status 200 too, so only the log shows that every call was allowed.
    fleet.check_log(talon.answered).await?;
    fleet.stop().await
}

/// Puts before a message the byte that says that it is not compressed, and its length.
fn grpc_frame(message: &impl Message) -> Result<Vec<u8>> {
    let mut frame = vec![0];
    frame.extend(u32::try_from(message.encoded_len())?.to_be_bytes());
    message.encode(&mut frame)?;
    Ok(frame)
}

/// Runs `h2load` against one server.
struct H2load {
    url: String,
    token: String,
    message_file: PathBuf,
    /// The bodies of the answers must be this long on average.
    answer_bytes_min: usize,
    /// The rate of the latest round.
    calls_per_second: f64,
}

impl Generator for H2load {
    /// h2load is given a number of calls and not a time, since only then does it wait for every answer.
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        let calls = (self.calls_per_second * duration.as_secs_f64()) as usize;
        let connections = in_flight / IN_FLIGHT_PER_CONNECTION;
        let mut command = Command::new("h2load");
        command
            .args(["--requests", &calls.to_string(), "--clients", &connections.to_string()])
            .args(["--max-concurrent-streams", &IN_FLIGHT_PER_CONNECTION.to_string()])
            .args(["--header", "content-type: application/grpc", "--header", "te: trailers"])
            .args(["--header", &format!("authorization: Bearer {}", self.token)])
            .arg("--data")
            .arg(&self.message_file)
            .arg(&self.url);
        let output = output_of(&mut command)?;

        let succeeded: usize = word_before(&output, " succeeded")?.parse()?;
        ensure!(succeeded == calls, "calls failed: {output}");
        let answer_bytes: usize = word_before(&output, ") data")?.parse()?;
        ensure!(answer_bytes >= calls * self.answer_bytes_min, "answers are too short: {output}");
        self.calls_per_second = word_before(&output, " req/s")?.parse()?;
        let elapsed = Duration::from_secs_f64(calls as f64 / self.calls_per_second);
        Ok(Throughput { calls, elapsed })
    }
}

/// Returns the figure that stands before the first `label` in h2load's report.
fn word_before<'a>(output: &'a str, label: &str) -> Result<&'a str> {
    let found = output.split_once(label).and_then(|(before, _)| before.rsplit([' ', '(']).next());
    found.with_context(|| format!("h2load's report has no `{label}`: {output}"))
}
