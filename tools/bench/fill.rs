//! Makes long logs with Talon's own runtime in this process, which spares only the transport.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use talon_config::Sources;
use talon_domain::call::Method;
use talon_domain::event::Event;
use talon_projections::FOLDS;
use talon_runtime::{
    AdminKey, Answer, DataDir, DelegatedRequest, HttpRequest, Mode, Startup, Talon,
};
use talon_standins::Site;
use talon_standins::samples::chat;
use tokio::task::JoinSet;

use crate::traffic::{Call, EMAIL_ADDRESS, SESSION_HEADER};

/// Each session, named `job-0` and so on, has this many decisions.
pub(crate) const SESSION_DECISIONS: usize = 100;
const IN_FLIGHT: usize = 1024;

/// An installation with a long log, and no server running on it.
pub(crate) struct Filled {
    pub(crate) site: Site,
    pub(crate) decisions: usize,
}

fn request(number: usize, token: &str, body: &str) -> DelegatedRequest {
    let headers = vec![(SESSION_HEADER.into(), format!("job-{}", number / SESSION_DECISIONS))];
    DelegatedRequest {
        authorization: Some(format!("Bearer {token}")),
        sandbox: "bench".into(),
        request_id: Call { number }.request_id(),
        registration: "talon".into(),
        limit_bytes: 4 << 20,
        hooks: Default::default(),
        wrong_phase: false,
        host: "api.openai.com".into(),
        port: 443,
        http: HttpRequest {
            method: Method::Post,
            path: "/v1/chat/completions".into(),
            query: String::new(),
            headers,
            body: body.to_owned().into(),
            body_bytes: body.len() as u64,
        },
    }
}

/// Makes a log of this many decisions. Each is allowed, with a redaction and a body of its own.
pub(crate) async fn with(decisions: usize) -> Result<Filled> {
    let site = crate::setup::site()?;
    let sources = Sources::discover(Some(&site.path("talon.config.yaml")), None, []);
    let installation = sources.installation()?;
    let lock =
        DataDir::new(&installation.data_dir).try_lock(true)?.context("the directory is in use")?;
    let admin_key = AdminKey::for_one_command();
    let startup =
        Startup { sources, installation, admin_key, mode: Mode::Write, lock, projections: FOLDS };
    let talon = Talon::start(startup).await?;
    let next = Arc::new(AtomicUsize::new(0));
    let mut callers = JoinSet::new();
    for _ in 0..IN_FLIGHT {
        let token = site.gateway.token_with("bench", |_, claims| {
            claims["exp"] = (claims["iat"].as_i64().unwrap_or(0) + 3600).into()
        });
        let talon = talon.clone();
        let next = next.clone();
        callers.spawn(async move {
            loop {
                let number = next.fetch_add(1, Ordering::Relaxed);
                if number >= decisions {
                    return Ok(());
                }
                call(&talon, number, &token).await?;
            }
        });
    }
    callers.join_all().await.into_iter().collect::<Result<()>>()?;
    talon.close().await?;
    Ok(Filled { site, decisions })
}

/// Has Talon decide the call of this number, and fails unless it is allowed.
async fn call(talon: &Arc<Talon>, number: usize, token: &str) -> Result<()> {
    let body = chat("gpt-4o-mini", &format!("write to {EMAIL_ADDRESS} about case {number}"));
    let answer = talon.calls().judge_delegated(request(number, token, &body)).await;
    let is_allowed =
        |event: &Event| matches!(event, Event::CallDecided(decided) if decided.verdict.allowed());
    ensure!(
        matches!(answer, Answer::Decided { entry, .. } if is_allowed(&entry.event)),
        "a call was not allowed"
    );
    Ok(())
}
