//! Takes measurements in rounds, sums them up, and prints the report's lines.

use std::time::Duration;

use anyhow::Result;

/// Talon and its floor take turns this often, so that a noisy moment hits both.
pub(crate) const ROUNDS: usize = 5;
/// How long one round of load lasts.
pub(crate) const ROUND: Duration = Duration::from_secs(2);

pub(crate) fn median<T: PartialOrd + Copy>(values: Vec<T>) -> T {
    percentile(values, 50)
}

/// Returns the value below which `percent` of the values lie. It panics if there are none.
pub(crate) fn percentile<T: PartialOrd + Copy>(mut values: Vec<T>, percent: usize) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).expect("no measurement is NaN"));
    values[values.len() * percent / 100]
}

pub(crate) fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

/// Prints one line: what was measured, its ratio to the floor, and the figures behind that.
pub(crate) fn report(what: &str, ratio: f64, figures: String) {
    println!("{what:<60} {ratio:>5.2}   {figures}");
}

/// A figure of Talon's, and the one that it is held against.
pub(crate) struct Comparison {
    pub(crate) floor: f64,
    pub(crate) ours: f64,
}

/// Measures two subjects in turn, the floor first, and returns the median of each.
pub(crate) async fn in_turns<T: ?Sized>(
    floor: &T,
    ours: &T,
    mut measure: impl AsyncFnMut(&T) -> Result<f64>,
) -> Result<Comparison> {
    let mut floor_figures = Vec::new();
    let mut our_figures = Vec::new();
    for _ in 0..ROUNDS {
        floor_figures.push(measure(floor).await?);
        our_figures.push(measure(ours).await?);
    }
    Ok(Comparison { floor: median(floor_figures), ours: median(our_figures) })
}

/// Prints a comparison as one line of the report.
pub(crate) fn compare(what: &str, comparison: Comparison, unit: &str) {
    let Comparison { floor, ours } = comparison;
    report(what, ours / floor, format!("{ours:.0} against {floor:.0} {unit}"));
}
