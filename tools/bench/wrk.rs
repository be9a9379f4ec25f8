//! The proxy's throughput as `wrk` measures it, which checks the benchmark's own client.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tempfile::TempDir;

use crate::child::output_of;
use crate::contest::{Generator, Throughput};
use crate::proxy;
use crate::proxy_load::Endpoint;
use crate::traffic::{self, Call, SESSION_HEADER, agent_name, key_of};

/// The list of calls is this long. A round that makes more starts it again.
const LISTED_CALLS: usize = 100_000;

/// Sends the body with the key and the session of each line of `calls`, and ends with a line of JSON.
const SCRIPT: &str = r#"
local callers, made, head, body = {}, 0

function init(arguments)
  body = io.open("body"):read("*a")
  local shared = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  head = shared:sub(1, #shared - #body - #"\r\n")
  for line in io.lines("calls") do
    local key, session = line:match("(%S+) (%S+)")
    local headers = "authorization: Bearer %s\r\n%s: %s\r\n\r\n"
    table.insert(callers, headers:format(key, arguments[1], session))
  end
end

function request()
  made = made + 1
  return head .. callers[made % #callers + 1] .. body
end

function done(summary)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  local line = '{"calls": %d, "micros": %d, "errors": %d}'
  print(line:format(summary.requests, summary.duration, errors))
end
"#;

pub(crate) async fn run() -> Result<()> {
    proxy::compare_with_floors("proxy by wrk, 64 connections", Wrk::new).await
}

/// Runs `wrk` against one proxy, with the same traffic as the benchmark's own client.
struct Wrk {
    url: String,
    /// The directory of the script and of the files that it reads.
    dir: TempDir,
    /// The number of the call with which the next round starts.
    next_call: usize,
    abandoned_calls: usize,
}

/// The script's last line.
#[derive(Deserialize)]
struct Summary {
    calls: usize,
    micros: u64,
    /// Broken connections, timeouts and error statuses.
    errors: usize,
}

impl Wrk {
    fn new(endpoint: Endpoint) -> Result<Self> {
        let dir = TempDir::new()?;
        std::fs::write(dir.path().join("script.lua"), SCRIPT)?;
        std::fs::write(dir.path().join("body"), traffic::body())?;
        let url = format!("http://{}{}", endpoint.address, endpoint.path);
        Ok(Self { url, dir, next_call: 0, abandoned_calls: 0 })
    }

    fn list_next_calls(&self) -> Result<()> {
        let mut file = BufWriter::new(File::create(self.dir.path().join("calls"))?);
        for number in self.next_call..self.next_call + LISTED_CALLS {
            let call = Call { number };
            writeln!(file, "{} {}", key_of(&agent_name(call.agent())), call.session_id())?;
        }
        Ok(file.flush()?)
    }
}

impl Generator for Wrk {
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        self.list_next_calls()?;
        let seconds = duration.as_secs_f64().ceil();
        let mut command = Command::new("wrk");
        command
            .args(["--threads", "1", "--connections", &in_flight.to_string()])
            .args(["--duration", &format!("{seconds}s"), "--timeout", "10s"])
            .args(["--script", "script.lua", &self.url, "--", SESSION_HEADER])
            .current_dir(&self.dir);
        let output = output_of(&mut command)?;
        let last_line = output.lines().last().unwrap_or_default();
        let summary: Summary = serde_json::from_str(last_line)
            .with_context(|| format!("wrk gave no summary: {output}"))?;
        ensure!(summary.errors == 0, "calls failed: {output}");

        self.next_call += summary.calls;
        // wrk closes its connections when the time is up, each with a call in flight.
        self.abandoned_calls += in_flight;
        Ok(Throughput { calls: summary.calls, elapsed: Duration::from_micros(summary.micros) })
    }

    fn abandoned_calls(&self) -> usize {
        self.abandoned_calls
    }
}
