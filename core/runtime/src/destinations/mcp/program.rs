//! Runs an MCP server as a child process, and ends it with all that it has started.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};
use talon_config::Program;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::MESSAGE_BYTES_MAX;
use crate::destinations::service::mask_each;
use crate::support::locked;

/// These are all that a program gets of Talon's own environment, which holds the operator's keys.
const INHERITED_VARIABLES: [&str; 2] = ["PATH", "HOME"];
/// A program gets this long after its input is closed, and again after it is told to end.
const END_GRACE: Duration = Duration::from_secs(2);
const OUTPUT_BYTES_MAX: usize = 4096;
/// A shorter value, such as `debug`, would match ordinary words.
const PRIVATE_VALUE_BYTES_MIN: usize = 8;

/// The values of a program's variables that come from the vault.
#[derive(Clone, Default)]
pub(super) struct SecretVariables(pub(super) Vec<(String, SecretString)>);

impl SecretVariables {
    pub(super) fn are_the_same_as(&self, other: &Self) -> bool {
        let values = self.0.iter().map(|(_, value)| value.expose_secret());
        values.eq(other.0.iter().map(|(_, value)| value.expose_secret()))
    }
}

/// A program that has just been started.
pub(super) struct Started {
    pub(super) transport: AsyncRwTransport<RoleClient, ChildStdout, ChildStdin>,
    pub(super) process: Process,
    pub(super) output: FirstOutput,
}

pub(super) struct Process {
    child: Child,
    errors: ChildStderr,
    output: FirstOutput,
}

/// The start of what a program has written to its standard error. The rest may quote calls, and is dropped.
#[derive(Clone, Default)]
pub(super) struct FirstOutput(Arc<Mutex<Vec<u8>>>);

impl FirstOutput {
    /// A line that is cut short is left out, since it could end in a part of a secret.
    pub(super) fn whole_lines(&self) -> String {
        let bytes = locked(&self.0);
        let end = bytes.iter().rposition(|byte| *byte == b'\n').unwrap_or(0);
        String::from_utf8_lossy(&bytes[..end]).into_owned()
    }
}

/// Takes out of a program's output the values of its variables, and those arguments that may be a
/// connection string. Other arguments stay, since they explain most failures.
pub(super) fn without_private_words(output: &str, program: &Program) -> String {
    let addresses = program.arguments.iter().filter(|argument| argument.contains("://"));
    let values = program.variables.values().filter(|value| value.len() >= PRIVATE_VALUE_BYTES_MIN);
    mask_each(addresses.chain(values).map(String::as_str), output)
}

/// Starts the program, with no shell.
pub(super) fn start(program: &Program, secrets: &SecretVariables) -> io::Result<Started> {
    let mut command = Command::new(&program.path);
    command.args(&program.arguments).current_dir(&program.directory).env_clear();
    for name in INHERITED_VARIABLES {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    command.envs(&program.variables);
    for (name, value) in &secrets.0 {
        command.env(name, value.expose_secret());
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // In a group of its own, it outlives a terminal's Ctrl-C until its calls are done, and its children
    // can be ended with it.
    let mut child = command.process_group(0).kill_on_drop(true).spawn()?;

    let input = child.stdin.take().expect("it is piped");
    let messages = child.stdout.take().expect("it is piped");
    let errors = child.stderr.take().expect("it is piped");
    let output = FirstOutput::default();
    Ok(Started {
        transport: AsyncRwTransport::new_client(messages, input)
            .with_max_line_length(MESSAGE_BYTES_MAX),
        process: Process { child, errors, output: output.clone() },
        output,
    })
}

impl Process {
    /// Looks after the process until `session_ended` completes, and then ends it.
    pub(super) async fn run_until(self, session_ended: impl Future<Output = ()>) {
        let Self { child, errors, output } = self;
        let ending = async {
            session_ended.await;
            end(child).await;
        };
        let reading = async {
            read_errors(errors, &output).await;
            std::future::pending().await
        };
        tokio::select! {
            () = ending => {}
            () = reading => {}
        }
    }
}

/// A program would stop at a full pipe, so all of it is read.
async fn read_errors(mut errors: ChildStderr, output: &FirstOutput) {
    let mut buffer = [0; 1024];
    while let Ok(length @ 1..) = errors.read(&mut buffer).await {
        let mut kept = locked(&output.0);
        if kept.len() < OUTPUT_BYTES_MAX {
            kept.extend_from_slice(&buffer[..length]);
        }
    }
}

/// The session has closed the program's input, which is MCP's way of asking it to end.
async fn end(mut child: Child) {
    let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
    let signal_group = |signal| {
        if let Some(group) = group {
            // This fails only if nothing is left of the group.
            kill_process_group(group, signal).ok();
        }
    };
    if timeout(END_GRACE, child.wait()).await.is_err() {
        signal_group(Signal::TERM);
        // Whatever has not ended by then is killed.
        timeout(END_GRACE, child.wait()).await.ok();
    }
    signal_group(Signal::KILL);
    // Its exit status is of no use, and this only keeps it from staying a zombie.
    timeout(END_GRACE, child.wait()).await.ok();
}
