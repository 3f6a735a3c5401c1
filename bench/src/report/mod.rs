//! The results of all runs, as a table, as JSON and as plots. It uses nothing else.
//!
//! It keeps every run's value. Whatever it shows is their median, with the least and the greatest beside it.

mod plot;
mod table;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

pub use table::rounded;

/// One measured quantity.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub label: &'static str,
    pub value: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Percentile {
    pub percent: f64,
    pub ms: f64,
}

/// What one run found.
#[derive(Default)]
pub struct Findings {
    pub figures: Vec<Figure>,
    pub caveats: Vec<String>,
    /// Empty unless it measured latency.
    pub curve: Vec<Percentile>,
}

/// A row for each figure of each workload, and a column for each broker.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    brokers: Vec<String>,
    rows: Vec<Row>,
    latency_curves: Vec<Curve>,
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Row {
    workload: &'static str,
    figure: &'static str,
    results: Vec<Cell>,
}

#[derive(Debug, Default, Serialize)]
struct Cell {
    broker: String,
    median: f64,
    min: f64,
    max: f64,
    /// In the order of the runs.
    runs: Vec<f64>,
}

#[derive(Debug, Serialize)]
struct Curve {
    workload: &'static str,
    broker: String,
    points: Vec<Percentile>,
}

impl Findings {
    pub fn of(figures: Vec<Figure>) -> Self {
        Self { figures, ..Self::default() }
    }
}

impl Report {
    pub(crate) fn add(&mut self, workload: &'static str, broker: &str, findings: Findings) {
        find_or_add(&mut self.brokers, |known| known == broker, || broker.to_owned());
        for Figure { label: figure, value } in findings.figures {
            let new_row = || Row { workload, figure, results: Vec::new() };
            let row = find_or_add(&mut self.rows, |row| (row.workload, row.figure) == (workload, figure), new_row);
            let new_cell = || Cell { broker: broker.to_owned(), ..Cell::default() };
            find_or_add(&mut row.results, |cell| cell.broker == broker, new_cell).add(value);
        }
        if !findings.curve.is_empty() {
            self.latency_curves.push(Curve { workload, broker: broker.to_owned(), points: findings.curve });
        }
        findings.caveats.iter().for_each(|caveat| self.note(format!("{workload} on {broker}: {caveat}.")));
    }

    /// Adds a line under the table, once.
    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Writes the table, the JSON and the plots.
    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        let mut files = plot::draw_all(self)?;
        files.push(("results.txt".to_owned(), self.to_string()));
        files.push(("results.json".to_owned(), serde_json::to_string_pretty(self)? + "\n"));
        files.iter().try_for_each(|(name, text)| {
            fs::write(folder.join(name), text).with_context(|| format!("cannot write {name} in {folder:?}"))
        })
    }
}

impl Row {
    fn of(&self, broker: &str) -> Option<&Cell> {
        self.results.iter().find(|cell| cell.broker == broker)
    }
}

impl Cell {
    fn add(&mut self, value: f64) {
        self.runs.push(value);
        let mut sorted = self.runs.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        (self.min, self.max) = (sorted[0], sorted[last]);
        self.median = sorted[last / 2].midpoint(sorted[last.div_ceil(2)]);
    }
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl FnMut(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[index]
}
