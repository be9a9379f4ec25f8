//! `/metrics`, for Prometheus. The gauges are read from the folds at each scrape.

use std::sync::atomic::AtomicU64;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use talon_projections::Scope;
use talon_projections::fleet::{Activity, AgentView, Fleet};
use talon_runtime::now;

use super::App;
use super::auth::{Caller, admin_key_required};
use super::error::ApiError;

/// The fullest are shown, since an installation may have 50,000 agents.
const BUDGETS_MAX: usize = 200;

pub(super) async fn scrape(caller: Caller, app: App) -> Result<Response, ApiError> {
    if caller.scope() != Scope::default() {
        return Err(admin_key_required());
    }
    let (mut registry, engine, active) =
        (Registry::with_prefix("talon"), app.talon.engine(), app.talon.active()?);
    app.talon.metrics().register(&mut registry);
    app.talon.register_admission(&mut registry);
    let mut gauge = |name, help, value: u64| registry.register(name, help, ConstGauge::new(value));
    gauge("queue_depth", "Commands and reads that wait for the writer", engine.queued() as u64);
    gauge("disk_free_bytes", "On the data directory's disk", app.talon.disk_free_bytes());
    gauge("log_records", "Records in the log", engine.durable_seq());
    gauge(
        "config_errors",
        "Errors in this node's files",
        app.talon.file_status().errors.len() as u64,
    );
    gauge("ready", "1 if /ready says so", app.unready().await.is_none().into());
    let read = app.read(move |reader| {
        let everyone = Scope::default();
        let agents = Fleet::all(reader, (&active.generation, &active.settings), &everyone, now());
        let agents = agents.collect::<Result<Vec<_>, _>>()?;
        let activities = Fleet::activities(reader).collect::<Result<Vec<_>, _>>()?;
        Ok((agents, activities, reader.log().disk_bytes()?))
    });
    // The counters matter most while the log cannot be read.
    if let Ok((agents, activities, bytes)) = read.await {
        let sum = |of: fn(&Activity) -> u64| activities.iter().map(of).sum();
        gauge("log_bytes", "The store on disk, with its folds", bytes);
        gauge("pending_approvals", "Approvals that wait", sum(|it| it.pending_approvals));
        gauge("unknown_operations", "Outcomes to reconcile", sum(|it| it.unknown_operations));
        registry.register(
            "budget_used_ratio",
            "What is spent and reserved, over the cap",
            budgets(&agents),
        );
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}

fn budgets(agents: &[AgentView]) -> Family<[(&'static str, String); 3], Gauge<f64, AtomicU64>> {
    let mut budgets: Vec<_> =
        agents.iter().flat_map(|agent| agent.budgets.iter().map(move |it| (agent, it))).collect();
    budgets.sort_by(|a, b| b.1.used().total_cmp(&a.1.used()));
    let family = Family::<_, Gauge<f64, AtomicU64>>::default();
    for (agent, it) in budgets.into_iter().take(BUDGETS_MAX) {
        let labels = [
            ("tenant", agent.tenant_id.to_string()),
            ("agent", agent.name.to_string()),
            ("period", it.period.to_string()),
        ];
        family.get_or_create(&labels).set(it.used());
    }
    family
}
