//! A table of routes in which each names the permit that it needs.
//!
//! A route is added only with a handler whose first argument gives that same permit, or the crate
//! does not compile. So what a table says about access is what its handlers enforce.

use std::marker::PhantomData;

use axum::Router;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodFilter, on};
use talon_runtime::{AccessRule, Permit};

use crate::app::App;

/// One route of a table, for documents and tests.
#[derive(Debug, Clone)]
pub struct RouteEntry {
    pub method: Method,
    /// Its parameters stand in braces, as in `/console/agents/{name}`.
    pub path: &'static str,
    /// The kinds of caller that the route lets in. It is `None` if the route is open to anyone.
    pub rule: Option<AccessRule>,
}

/// A method and a path that need the permit `P`.
pub(crate) struct RouteSpec<P> {
    method: Method,
    path: &'static str,
    permit: PhantomData<P>,
}

/// This stands in the place of a permit, for a route that needs none.
pub(crate) struct Anyone;

pub(crate) fn get<P>(path: &'static str) -> RouteSpec<P> {
    RouteSpec { method: Method::GET, path, permit: PhantomData }
}

pub(crate) fn post<P>(path: &'static str) -> RouteSpec<P> {
    RouteSpec { method: Method::POST, path, permit: PhantomData }
}

pub(crate) fn put<P>(path: &'static str) -> RouteSpec<P> {
    RouteSpec { method: Method::PUT, path, permit: PhantomData }
}

pub(crate) fn delete<P>(path: &'static str) -> RouteSpec<P> {
    RouteSpec { method: Method::DELETE, path, permit: PhantomData }
}

#[derive(Default)]
pub(crate) struct RouteTable {
    router: Router<App>,
    entries: Vec<RouteEntry>,
}

impl RouteTable {
    /// Adds a route, and gives its entry.
    pub(crate) fn add<P: EnforcedBy<Arguments>, Arguments: 'static>(
        &mut self,
        route: RouteSpec<P>,
        handler: impl Handler<Arguments, App>,
    ) -> RouteEntry {
        let RouteSpec { method, path, .. } = route;
        let filter = MethodFilter::try_from(method.clone()).expect("axum knows the usual methods");
        self.router = std::mem::take(&mut self.router).route(path, on(filter, handler));
        let entry = RouteEntry { method, path, rule: P::DECLARED_RULE };
        self.entries.push(entry.clone());
        entry
    }

    /// The paths that need no permit.
    pub(crate) fn open_paths(&self) -> Vec<&'static str> {
        self.entries.iter().filter(|entry| entry.rule.is_none()).map(|entry| entry.path).collect()
    }

    pub(crate) fn into_entries(self) -> Vec<RouteEntry> {
        self.entries
    }

    pub(crate) fn into_router(self) -> Router<App> {
        self.router
    }
}

/// An extractor that refuses the request unless its caller has a certain permit.
pub(crate) trait PermitExtractor {
    type Permit;
}

/// Holds for a permit if a handler with these arguments cannot run without it.
#[diagnostic::on_unimplemented(
    message = "this route needs `{Self}`, and its handler does not take that as its first argument"
)]
pub(crate) trait EnforcedBy<Arguments> {
    const DECLARED_RULE: Option<AccessRule>;
}

impl<Arguments> EnforcedBy<Arguments> for Anyone {
    const DECLARED_RULE: Option<AccessRule> = None;
}

/// axum lists a handler's arguments as a tuple, after a marker of its own.
macro_rules! enforced_by_the_first_argument {
    ($($later:ident),*) => {
        impl<P, Marker, First, $($later),*> EnforcedBy<(Marker, First, $($later),*)> for P
        where
            P: Permit,
            First: PermitExtractor<Permit = P>,
        {
            const DECLARED_RULE: Option<AccessRule> = Some(P::RULE);
        }
    };
}

enforced_by_the_first_argument!();
enforced_by_the_first_argument!(Second);
enforced_by_the_first_argument!(Second, Third);
enforced_by_the_first_argument!(Second, Third, Fourth);
enforced_by_the_first_argument!(Second, Third, Fourth, Fifth);
