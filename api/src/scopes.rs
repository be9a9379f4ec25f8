//! Hands a permit's scope to the projections, which have a type of their own for it.

use talon_projections::Scope;

pub(crate) fn for_projections(scope: &talon_runtime::Scope) -> Scope {
    Scope { tenant: scope.tenant.clone(), agent: scope.agent.clone() }
}
