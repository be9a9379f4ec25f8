//! A cost report as CSV.

use std::io::{self, Write};

use super::{CostGroup, CostReport, Grouping};
use crate::export::as_text;
use crate::text::or_empty;

impl CostReport {
    /// Writes a header and a row for each line. There is no row of totals, so that a column can be summed.
    pub fn write_csv(&self, output: impl Write) -> io::Result<()> {
        let mut table = csv::Writer::from_writer(output);
        let titles = self.cells_of(&CostGroup::default()).into_iter().map(|(title, _)| title);
        table.write_record(titles)?;
        for group in &self.groups {
            table.write_record(self.cells_of(group).into_iter().map(|(_, cell)| as_text(cell)))?;
        }
        table.flush()
    }

    /// Each cell of a line, with the title of its column.
    fn cells_of(&self, group: &CostGroup) -> Vec<(String, String)> {
        let mut cells = Vec::new();
        let mut add = |title: &str, cell: String| cells.push((title.into(), cell));
        for grouping in &self.by {
            add(&grouping.to_string(), or_empty(group.by.get(grouping)));
            if grouping.is_opaque() {
                add(&format!("{grouping}_id"), or_empty(group.ids.get(grouping)));
            }
        }
        add("from", self.from.date().to_string());
        add("to", self.last_day().date().to_string());
        add("requests", group.requests.to_string());
        add("unpriced_requests", group.unpriced_requests.to_string());
        add("currency", group.currency.clone());
        add("cost", group.cost.to_string());
        add("estimated_cost", group.estimated_cost.to_string());
        add("reserved_cost", group.reserved_cost.to_string());
        if self.by.contains(&Grouping::Tag) {
            add("overlapping_cost", group.overlapping_cost.to_string());
        }
        cells
    }
}
