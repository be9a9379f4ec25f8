//! `talon demo` runs the real server between stand-ins. Every line reports what happened, and the
//! demo fails if that is not what it set out to show.

mod audit;
mod bypass;
mod fleet;
mod injection;
mod proxy;
mod refund;
mod run;
mod sandbox;
mod stage;
mod witness;

use anyhow::Result;
use talon_standins::{Destination, Outcome, Provider, Site};

use self::sandbox::question;
use self::stage::{Demo, SESSION, detail, purpose, show};
use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Go on serving, with a fleet at work and an approval that waits in the console
    #[arg(long)]
    serve: bool,
    /// The console's port [default: a free one]
    #[arg(long, requires = "serve")]
    port: Option<u16>,
}

/// Writes the configuration and the two sandboxed agents into a scratch directory.
fn prepare_site(payments: &Destination) -> Result<Site> {
    let site = Site::empty(&std::env::current_exe()?, &std::env::temp_dir())?;
    let mut site = site.configured("{defaults: {pii_action: redact}}")?;
    site.use_hooks_v2()?;
    site.add_to_openshell("self_destination: {hosts: [talon.internal]}")?;
    site.add_to_openshell("interceptor: {enabled: true}")?;
    let policies = "policies:
  cost_limits: {daily: 25, monthly: 400}
  models: {allowed: [claude-sonnet-5, gpt-5.4-mini]}
  approvals: {rules: {refunds: {actions: [refund], approver_groups: [finance]}}}";
    let about = purpose("Fix and review code", "platform");
    site.agent(
        "coder",
        &format!(
            "    claimable_by: {{roles: [developer]}}\n{about}{policies}\n{}",
            refund::catalog(payments)
        ),
    )?;
    let about = purpose("Summarise incidents", "operations");
    site.agent("reporter", &(about + "policies: {cost_limits: {daily: 0.02}}"))?;
    site.govern_responses("")?;
    Ok(site)
}

pub(super) async fn run(options: Options) -> Result<()> {
    let payments = Destination::start().await?;
    let site = prepare_site(&payments)?;
    let provider = Provider::start().await?;
    proxy::prepare(&site, &provider)?;
    run::prepare(&site, &payments)?;
    injection::prepare(&site)?;
    let approver = site.run("approver add --name finance-lead --groups finance")?;
    let server = site.serve()?;
    site.keep_port(&server)?;
    let supervisor = site.supervisor(&server.middleware)?;
    supervisor.describe(&site.gateway.token("coder")).await?;
    say(format_args!(
        "Talon is serving a scratch directory at {}.\n\
         A stand-in for OpenShell's supervisor calls it over gRPC and TLS, with EdDSA tokens.\n\
         A stand-in provider counts what reaches it.",
        server.middleware
    ))?;

    let mut demo = Demo { site, supervisor, provider, payments, approver, steps: 0 };
    demo.step("A call is allowed")?;
    demo.call("coder asks gpt-5.4-mini", &question("gpt-5.4-mini"), Outcome::Forwarded).await?;
    demo.redaction().await?;
    demo.redacted_stream().await?;
    demo.denials().await?;
    demo.bypass().await?;
    demo.proxy(&server).await?;
    demo.refund(&server).await?;
    demo.mcp(&server).await?;
    demo.injection(&server).await?;
    let server = demo.native_run(server).await?;

    let server = demo.restart(server).await?;

    demo.step("The session, folded from the log")?;
    show(&demo.site, &format!("session show {SESSION} --summary"), true)?;

    demo.what_if()?;
    demo.stranger()?;
    demo.rewritten_history().await?;

    demo.step("The log is verified")?;
    server.stop().await?;
    show(&demo.site, "log verify", true)?;
    if options.serve {
        return demo.keep_serving(options.port.unwrap_or(0)).await;
    }

    demo.step("One changed byte is caught")?;
    let (file, at) = demo.site.change_a_byte("model_not_allowed")?;
    detail(format_args!("changed byte {at} of {}, in the denial of the model", file.display()))?;
    show(&demo.site, "log verify", false)
}
