//! Bar charts and budget meters. They are SVG and `meter` elements, since the content security policy
//! allows no inline style.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::Budget;
use talon_projections::trend::{Step, Trend, Window};

use super::fields::Fields;
use super::markup::{amounts, money};
use super::text::{clock, counted, grouped, rounded};

const HEIGHT: f64 = 100.0;
/// A step with nothing in it still gets a stub, so that the axis shows.
const BAR_HEIGHT_MIN: f64 = 2.0;

/// The stretch of time that the viewer has chosen for a page's charts, if any.
#[derive(Clone, Copy, Default, Deserialize)]
pub(super) struct WindowParams {
    window: Option<Window>,
}

impl WindowParams {
    /// Without a choice, a young log gets a short window, so that its first calls can be told apart.
    pub(super) fn or_fitting(self, reader: &Reader, now: Timestamp) -> Result<Window, EngineError> {
        match self.window {
            Some(chosen) => Ok(chosen),
            None => Ok(Window::since(reader.record(1)?.time, now)),
        }
    }
}

/// Such as "the last 24 hours".
pub(super) fn window_in_words(window: Window) -> &'static str {
    match window {
        Window::FiveMinutes => "the last 5 minutes",
        Window::Hour => "the last hour",
        Window::Day => "the last 24 hours",
        Window::Month => "the last 30 days",
    }
}

/// The tabs that choose the window.
pub(super) fn window_tabs(path: &str, query: &Fields, chosen: Window) -> Markup {
    html! {
        nav.tabs aria-label="Time shown" {
            @for (window, name) in Window::ALL.into_iter().zip(["5m", "1h", "24h", "30d"]) {
                a href=(query.url_with(path, "window", name))
                    aria-current=[(window == chosen).then_some("true")] { (name) }
            }
        }
    }
}

/// What one chart shows.
struct Series<'a> {
    name: &'a str,
    /// The CSS classes that colour it.
    tone: &'a str,
    value: fn(&Step) -> f64,
    /// Words a step's value for a person.
    describe: &'a dyn Fn(&Step) -> String,
}

/// The charts of requests, denials and cost.
pub(super) fn charts(trend: &Trend, window: Window) -> Markup {
    let Trend { currency, other_currencies, .. } = trend;
    let requests = Series {
        name: "Requests",
        tone: "info",
        value: |step| step.requests as f64,
        describe: &|step| grouped(step.requests),
    };
    let denials = Series {
        name: "Denials",
        tone: "bad",
        value: |step| step.denials as f64,
        describe: &|step| grouped(step.denials),
    };
    let cost = Series {
        name: "Cost",
        tone: "good",
        value: |step| step.cost.approximate(),
        describe: &|step| rounded(step.cost, currency),
    };
    html! {
        .charts #charts {
            @for series in [requests, denials, cost] { (figure(trend, window, &series)) }
            @if !other_currencies.is_empty() {
                p.quiet {
                    "Besides that, " (amounts(other_currencies)) " was spent. Currencies are never added up."
                }
            }
        }
    }
}

/// A chart of requests that is small enough for a table's cell.
pub(super) fn sparkline(steps: &[Step]) -> Markup {
    let requests = Series {
        name: "Requests",
        tone: "info spark",
        value: |step| step.requests as f64,
        describe: &|step| counted(step.requests, "request"),
    };
    bars(steps, &requests)
}

fn figure(trend: &Trend, window: Window, series: &Series) -> Markup {
    let Series { name, value, describe, .. } = series;
    let steps = &trend.steps;
    let peak = steps.iter().max_by(|left, right| value(left).total_cmp(&value(right)));
    let labelled_steps = [steps.first(), steps.get(steps.len() / 2)];
    let time_format = match window {
        Window::FiveMinutes | Window::Hour => "%R",
        Window::Day => "%a %R",
        Window::Month => "%b %-d",
    };
    html! {
        figure.card {
            figcaption {
                span { (name) }
                strong { (describe(&trend.total())) }
                small { "peak " @if let Some(peak) = peak { (describe(peak)) } }
            }
            (bars(steps, series))
            .axis {
                @for step in labelled_steps.into_iter().flatten() {
                    span { (clock(step.start, time_format)) }
                }
                span { "now" }
            }
        }
    }
}

fn bars(steps: &[Step], series: &Series) -> Markup {
    let Series { name, tone, value, describe } = series;
    let highest = steps.iter().map(value).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        svg class={ "bars " (tone) } viewBox={ "0 0 " (steps.len() * 10) " " (HEIGHT) }
            preserveAspectRatio="none" role="img" aria-label=(name) {
            @for (index, step) in steps.iter().enumerate() {
                @let height = (value(step) / highest * HEIGHT).max(BAR_HEIGHT_MIN).round();
                rect.none[value(step) == 0.0]
                    x=(index * 10 + 1) y=(HEIGHT - height) width="8" height=(height) {
                    title { (clock(step.start, "%b %-d, %T")) " UTC: " (describe(step)) }
                }
            }
        }
    }
}

/// What is spent of a budget, in figures and as a bar.
pub(super) fn meter(budget: &Budget) -> Markup {
    let is_used_up = budget.spent - budget.reserved >= budget.limit;
    html! {
        .budget {
            span.used-up[is_used_up] {
                (money(budget.spent, &budget.currency))
                span.quiet { " of " (money(budget.limit, &budget.currency)) }
            }
            meter value=(format!("{:.3}", budget.used())) low="0.8" high="0.95" optimum="0"
                aria-label={ "Share of the " (budget.period) " budget" } {}
        }
    }
}
