//! Bar charts and budget meters, as SVG and `meter`, since the policy allows no inline style.

use maud::{Markup, html};
use serde::Deserialize;
use talon_domain::Timestamp;
use talon_engine::{EngineError, Reader};
use talon_projections::fleet::Budget;
use talon_projections::trend::{Step, Window};
use talon_runtime::now;

use super::parts::{clock, grouped, money, rounded};
use super::viewer::Asked;

const HEIGHT: f64 = 100.0;

#[derive(Clone, Copy, Deserialize)]
pub(super) struct Chosen {
    window: Option<Window>,
}

impl Chosen {
    /// A young log gets a short window, so that its first calls can be told apart.
    pub(super) fn or_fitting(self, reader: &Reader) -> Result<(Window, Timestamp), EngineError> {
        Ok((self.window.unwrap_or(Window::since(reader.record(1)?.time, now())), now()))
    }
}

pub(super) fn windows(path: &str, asked: &Asked, chosen: Window) -> Markup {
    html! {
        nav.tabs aria-label="Time shown" {
            @for (window, name) in Window::ALL.into_iter().zip(["5m", "1h", "24h", "30d"]) {
                a href=(asked.url(path, "window", name)) aria-current=[(window == chosen).then_some("true")] { (name) }
            }
        }
    }
}

pub(super) fn bars(
    steps: &[Step],
    (tone, label): (&str, &str),
    height: impl Fn(&Step) -> f64,
    told: impl Fn(&Step) -> String,
) -> Markup {
    let most = steps.iter().map(&height).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        svg class={ "bars " (tone) } viewBox={ "0 0 " (steps.len() * 10) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(label) {
            @for (at, step) in steps.iter().enumerate() {
                @let tall = (height(step) / most * HEIGHT).max(2.0).round();
                rect.none[height(step) == 0.0] x=(at * 10 + 1) y=(HEIGHT - tall) width="8" height=(tall) {
                    title { (clock(step.start, "%b %-d, %T")) " UTC: " (told(step)) }
                }
            }
        }
    }
}

pub(super) fn charts(steps: &[Step], window: Window, currency: &str) -> Markup {
    let mut total = Step::default();
    steps.iter().for_each(|it| total.add(it));
    let format = match window {
        Window::FiveMinutes | Window::Hour => "%R",
        Window::Day => "%a %R",
        Window::Month => "%b %-d",
    };
    let chart = |tone, name, height: fn(&Step) -> f64, told: &dyn Fn(&Step) -> String| {
        let peak = steps.iter().max_by(|a, b| height(a).total_cmp(&height(b))).map(told);
        html! {
            figure.card {
                figcaption { span { (name) } strong { (told(&total)) } small { "peak " (peak.unwrap_or_default()) } }
                (bars(steps, (tone, name), height, told))
                .axis { @for it in [steps.first(), steps.get(steps.len() / 2)].into_iter().flatten() { span { (clock(it.start, format)) } } span { "now" } }
            }
        }
    };
    html! {
        .charts #charts {
            (chart("info", "Requests", |it| it.requests as f64, &|it| grouped(it.requests)))
            (chart("bad", "Denials", |it| it.denials as f64, &|it| grouped(it.denials)))
            (chart("good", "Cost", |it| it.cost.approximate(), &|it| rounded(it.cost, currency)))
        }
    }
}

pub(super) fn meter(budget: &Budget) -> Markup {
    html! {
        .budget {
            span { (money(budget.spent, &budget.currency)) span.quiet { " of " (money(budget.limit, &budget.currency)) } }
            meter value=(format!("{:.3}", budget.used())) low="0.8" high="0.95" optimum="0" aria-label={ "Share of the " (budget.period) " budget" } {}
        }
    }
}
