//! `/metrics`, for Prometheus. The gauges are read from the folds at each scrape.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::family::Family as LabelledMetrics;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use talon_domain::access::Scope;
use talon_domain::limits::BudgetPoolKind;
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::{AgentView, Fleet};
use talon_runtime::{Active, AuditPermit, Permit, now};

use super::probes;
use crate::app::App;
use crate::error::ApiError;
use crate::http::permits::Permitted;

/// Only the fullest budgets are shown, since an installation may have 50,000 agents.
const BUDGETS_MAX: usize = 200;
const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type BudgetGauges = LabelledMetrics<[(&'static str, String); 3], Gauge<f64, AtomicU64>>;

pub(super) async fn scrape(
    Permitted(permit): Permitted<AuditPermit>,
    app: App,
) -> Result<Response, ApiError> {
    let active = app.talon.policy().active()?;
    let mut registry = Registry::with_prefix("talon");
    app.talon.health().register_metrics(&permit, &mut registry);
    app.talon.webhooks().register_metrics(&permit, &mut registry).await;
    app.talon.audit().register_metrics(&permit, &mut registry).await;
    let is_ready = probes::unready(&app).await.is_none();
    add_gauge(&mut registry, "ready", "1 if /ready says so", is_ready.into());

    let figures = (app.talon.views())
        .read(permit.read(), move |reader, scope| FoldFigures::read(reader, scope, &active));
    // The counters matter most while the log cannot be read, so they go out without these.
    if let Ok(figures) = figures.await {
        figures.register(&mut registry);
    }

    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .expect("a string takes any text");
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], text).into_response())
}

fn add_gauge(registry: &mut Registry, name: &str, help: &str, value: u64) {
    registry.register(name, help, ConstGauge::new(value));
}

/// The figures that take a view of the log.
struct FoldFigures {
    log_bytes: u64,
    pending_approvals: u64,
    unknown_operations: u64,
    budgets: BudgetGauges,
    shared_budgets: BudgetGauges,
}

impl FoldFigures {
    fn read(reader: &Reader, scope: &Scope, active: &Active) -> Result<Self, EngineError> {
        let agents = Fleet::views(reader, &active.generation, &active.settings, scope, now());
        let agents = agents.collect::<Result<Vec<_>, _>>()?;
        let activities = Fleet::activities(reader).collect::<Result<Vec<_>, _>>()?;
        Ok(Self {
            log_bytes: reader.log().disk_bytes()?,
            pending_approvals: activities.iter().map(|activity| activity.pending_approvals).sum(),
            unknown_operations: activities.iter().map(|activity| activity.unknown_operations).sum(),
            budgets: fullest_budgets(&agents),
            shared_budgets: fullest_shared_budgets(&agents),
        })
    }

    fn register(self, registry: &mut Registry) {
        add_gauge(registry, "log_bytes", "The store on disk, with its folds", self.log_bytes);
        add_gauge(registry, "pending_approvals", "Approvals that wait", self.pending_approvals);
        add_gauge(registry, "unknown_operations", "Outcomes to reconcile", self.unknown_operations);
        let help = "What is spent and reserved, over the cap";
        registry.register("budget_used_ratio", help, self.budgets);
        let help = "The same for a team, a tenant or the organization";
        registry.register("shared_budget_used_ratio", help, self.shared_budgets);
    }
}

fn fullest_budgets(agents: &[AgentView]) -> BudgetGauges {
    let mut budgets = Vec::new();
    for agent in agents {
        budgets.extend(agent.budgets.iter().map(|budget| (agent, budget)));
    }
    budgets.sort_by(|(_, left), (_, right)| right.used().total_cmp(&left.used()));
    let gauges = BudgetGauges::default();
    for (agent, budget) in budgets.into_iter().take(BUDGETS_MAX) {
        let labels = [
            ("tenant", agent.tenant_id.to_string()),
            ("agent", agent.name.to_string()),
            ("period", budget.period.to_string()),
        ];
        gauges.get_or_create(&labels).set(budget.used());
    }
    gauges
}

/// Key holders are left out, since an agent's view has only some of their caps.
fn fullest_shared_budgets(agents: &[AgentView]) -> BudgetGauges {
    let mut ratios = BTreeMap::new();
    for budget in agents.iter().flat_map(|agent| &agent.shared_budgets) {
        if budget.scope != BudgetPoolKind::Holder {
            ratios.insert((budget.scope, &budget.scope_id, budget.period), budget.used());
        }
    }
    let mut ratios = Vec::from_iter(ratios);
    ratios.sort_by(|(_, left), (_, right)| right.total_cmp(left));
    let gauges = BudgetGauges::default();
    for ((scope, id, period), ratio) in ratios.into_iter().take(BUDGETS_MAX) {
        let labels = [
            ("scope", scope.to_string()),
            ("scope_id", id.clone()),
            ("period", period.to_string()),
        ];
        gauges.get_or_create(&labels).set(ratio);
    }
    gauges
}
