//! Collects the figures, and prints them as Markdown.

use std::fmt;
use std::time::Duration;

use indexmap::IndexMap;

/// A time, or what was seen in place of the expected output.
pub type Timing = Result<Duration, String>;

#[derive(Default)]
pub struct Table {
    columns: Vec<String>,
    /// For each row and column, the figure of each round.
    rows: IndexMap<String, Vec<Vec<f64>>>,
    failures: IndexMap<String, String>,
}

impl Table {
    /// Later figures go into this column.
    pub fn add_column(&mut self, heading: String) {
        self.columns.push(heading);
    }

    pub fn add_figure(&mut self, row: String, figure: f64) {
        let cells = self.rows.entry(row).or_default();
        cells.resize(self.columns.len(), Vec::new());
        cells.last_mut().unwrap().push(figure);
    }

    pub fn add_timing(&mut self, row: String, timing: Timing) {
        match timing {
            Ok(time) => self.add_figure(row, time.as_secs_f64() * 1000.0),
            Err(seen) => drop(self.failures.insert(row, seen)),
        }
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.columns.join(" | ");
        writeln!(out, "| Median ms (the first, if far slower) | {columns} |")?;
        writeln!(out, "|---|{}", "--:|".repeat(self.columns.len()))?;
        for (row, cells) in &self.rows {
            let cells = Vec::from_iter(cells.iter().map(|figures| cell(figures)));
            writeln!(out, "| {row} | {} |", cells.join(" | "))?;
        }
        for (row, seen) in &self.failures {
            let end = seen.ceil_char_boundary(seen.len().saturating_sub(400));
            writeln!(out, "\n{row} failed: {:?}", &seen[end..])?;
        }
        Ok(())
    }
}

fn cell(figures: &[f64]) -> String {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    match (figures.first(), sorted.get(sorted.len() / 2)) {
        (Some(first), Some(median)) if *first > 2.0 * median + 10.0 => {
            format!("{median:.1} ({first:.0})")
        }
        (_, Some(median)) => format!("{median:.1}"),
        _ => String::new(),
    }
}
