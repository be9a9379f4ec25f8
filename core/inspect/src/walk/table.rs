//! The part of a walk that reads a table, such as a CSV file. A column's header is context for the
//! values under it, and redaction leaves every row with all of its cells.

use std::cmp::Reverse;
use std::ops::Range;

use super::Walk;
use super::cells::{Cell, cells};
use crate::findings::{Hit, HitKind};
use crate::inspection::history;

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows, and how much text at most, decide whether a file is a table.
const SAMPLE_ROWS: usize = 32;
const SAMPLE_BYTES: usize = 256 << 10;
/// A longer cell is prose, and names no column.
const HEADER_BYTES_MAX: usize = 128;
/// The longest value in a table of one column.
const LONE_CELL_BYTES_MAX: usize = 48;

pub(super) struct Table<'t> {
    text: &'t str,
    delimiter: u8,
    headers: Vec<&'t str>,
    /// The index of the header's row. A title may stand above it.
    header_row: usize,
    header_end: usize,
}

impl<'t> Table<'t> {
    /// `None` unless most of the first rows have the same number of cells. JSON is never a table.
    pub(super) fn of(text: &'t str) -> Option<Self> {
        let is_bracketed = matches!(text.trim_ascii().as_bytes(), [b'[', .., b']']);
        if is_bracketed || text.trim_ascii_start().starts_with('{') {
            return None;
        }
        let tables = DELIMITERS.into_iter().filter_map(|delimiter| Self::split_at(text, delimiter));
        // Decimal commas can outnumber the true delimiters, but the header has none.
        tables.max_by_key(|table| {
            (table.headers.len() > 1, Reverse(table.header_row), table.headers.len())
        })
    }

    fn split_at(text: &'t str, delimiter: u8) -> Option<Self> {
        let rows = first_rows(text, delimiter);
        let is_as_wide_as_most = |row: &Vec<Range<usize>>| {
            2 * rows.iter().filter(|other| other.len() == row.len()).count() > rows.len()
        };
        let mut header_row =
            rows.iter().position(|row| is_as_wide_as_most(row) && !is_a_title(row))?;
        if rows
            .get(header_row + 1)
            .is_some_and(|next| groups_the_headers(text, &rows[header_row], next))
        {
            header_row += 1;
        }
        let header = &rows[header_row];
        if rows.len() < 2 || (header.len() == 1 && !is_a_list(text, &rows)) {
            return None;
        }
        let name_of = |cell: &Range<usize>| {
            if cell.len() <= HEADER_BYTES_MAX { text[cell.clone()].trim() } else { "" }
        };
        let headers = header.iter().map(name_of).collect();
        Some(Self { text, delimiter, headers, header_row, header_end: header.last()?.end })
    }

    fn cells(&self) -> impl Iterator<Item = Cell> {
        cells(self.text, self.delimiter).filter(|cell| !cell.span.is_empty())
    }

    fn header_above(&self, cell: &Cell) -> &'t str {
        let header = self.headers.get(cell.column).filter(|_| cell.span.start > self.header_end);
        header.copied().unwrap_or_default()
    }
}

/// A spreadsheet fills a title's row up with empty cells. Excel's `sep=;` looks the same.
fn is_a_title(row: &[Range<usize>]) -> bool {
    row.len() > 1 && row[1..].iter().all(Range::is_empty)
}

/// Whether a row only groups the headers in the next one. A spreadsheet saves merged cells as empty ones.
fn groups_the_headers(text: &str, row: &[Range<usize>], next: &[Range<usize>]) -> bool {
    let is_a_name = |cell: &Range<usize>| {
        !cell.is_empty()
            && !text[cell.clone()].contains(|character: char| character.is_ascii_digit())
    };
    let empty_cells = row.iter().filter(|cell| cell.is_empty()).count();
    empty_cells > 1 && next.len() == row.len() && next.iter().all(is_a_name)
}

/// Any text is a table of one column. It counts as one if it has short values under a plain name.
fn is_a_list(text: &str, rows: &[Vec<Range<usize>>]) -> bool {
    let mut cells = rows.iter().flatten().map(|cell| &text[cell.clone()]);
    let is_plain = |character: char| character.is_alphanumeric() || " _-.".contains(character);
    let is_short = |cell: &str| cell.len() <= LONE_CELL_BYTES_MAX;
    cells.next().is_some_and(|name| is_short(name) && name.chars().all(is_plain))
        && cells.all(is_short)
}

/// The spans of the cells in each of the first rows.
fn first_rows(text: &str, delimiter: u8) -> Vec<Vec<Range<usize>>> {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let mut rows = Vec::new();
    for cell in cells(sample, delimiter) {
        if cell.column == 0 {
            if rows.len() == SAMPLE_ROWS {
                break;
            }
            rows.push(Vec::new());
        }
        if let Some(row) = rows.last_mut() {
            row.push(cell.span);
        }
    }
    rows
}

impl Walk<'_> {
    /// The text is scanned as a whole first, since a value's label may be in the cell beside it.
    pub(super) fn table(&mut self, table: &Table<'_>) {
        let first_hit = self.hits.len();
        self.scan(table.text, "");
        let mut of_the_whole = self.hits.split_off(first_hit);
        of_the_whole.sort_by_key(|hit| hit.span.start);

        let mut upcoming = of_the_whole.iter().peekable();
        let mut in_cell: Vec<&Hit> = Vec::new();
        for cell in table.cells() {
            while let Some(hit) = upcoming.next_if(|hit| hit.span.start < cell.span.end) {
                in_cell.push(hit);
            }
            in_cell.retain(|hit| hit.span.end > cell.span.start);
            self.scan_under_header(table, &cell, &in_cell);
            if table.headers.len() > 1 {
                for hit in &in_cell {
                    self.keep_part_in_cell(table, &cell, hit);
                }
            }
        }
        // With one column there are no cells to keep apart, and a key that spans lines stays one hit.
        if table.headers.len() == 1 {
            self.hits.append(&mut of_the_whole);
        }
    }

    /// Records the matches that the header reveals, besides the `known` ones, which are in order.
    fn scan_under_header(&mut self, table: &Table<'_>, cell: &Cell, known: &[&Hit]) {
        let header = table.header_above(cell);
        if header.is_empty() {
            return;
        }
        let text = &table.text[cell.span.clone()];
        // pandas writes each whole number like this if its column has a gap.
        let text = text.strip_suffix(".0").unwrap_or(text);
        self.scan_on_trial_under_header(text, header);
        let mut matches = self.detectors.find_at(history::index_of(&self.path), text, header);
        matches.retain(|found| {
            let start = cell.span.start + found.span.start;
            let end = cell.span.start + found.span.end;
            let begun = &known[..known.partition_point(|hit| hit.span.start <= start)];
            let mut covering = begun.iter().rev().take_while(|hit| hit.span.end >= end);
            !covering.any(|hit| {
                hit.finding()
                    .is_some_and(|index| self.content.findings[index].rule == found.rule.name)
            })
        });
        if matches.is_empty() {
            return;
        }
        let first_hit = self.hits.len();
        self.at_offset(cell.span.start, |walk| walk.record(text, matches));
        for hit in self.hits.split_off(first_hit) {
            self.keep_part_in_cell(table, cell, &hit);
        }
    }

    /// A match may run over a delimiter or a quote, and those must stay.
    fn keep_part_in_cell(&mut self, table: &Table<'_>, cell: &Cell, hit: &Hit) {
        let Some(finding) = hit.finding() else { return };
        let mut start = hit.span.start.max(cell.span.start);
        let end = hit.span.end.min(cell.span.end);
        for piece in table.text[start..end].split('"') {
            if !piece.is_empty() {
                self.hits.push(Hit::new(start..start + piece.len(), HitKind::Finding(finding)));
            }
            start += piece.len() + 1;
        }
    }
}
