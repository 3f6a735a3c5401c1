//! The results as text.

use std::fmt;

use super::{Cell, Report, Row};

const TEXT_COLUMNS: usize = 2;

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let rows = self.rows.iter().map(|row| cells(&self.brokers, row));
        let lines: Vec<_> = [header(&self.brokers)].into_iter().chain(rows).collect();
        writeln!(out)?;
        for line in &lines {
            let pad = |(column, cell): (usize, &String)| {
                let width = lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default();
                if column < TEXT_COLUMNS { format!("{cell:<width$}") } else { format!("{cell:>width$}") }
            };
            writeln!(out, "{}", line.iter().enumerate().map(pad).collect::<Vec<_>>().join("   ").trim_end())?;
        }
        writeln!(out)?;
        self.notes.iter().try_for_each(|note| writeln!(out, "{note}"))
    }
}

fn header(brokers: &[String]) -> Vec<String> {
    let mut cells = vec!["Workload".to_owned(), "Figure".to_owned()];
    cells.extend(brokers.iter().cloned());
    if let [first, second] = brokers {
        cells.push(format!("{first} / {second}, per core"));
    }
    cells
}

fn cells(brokers: &[String], row: &Row) -> Vec<String> {
    let mut cells = vec![row.workload.to_owned(), row.figure.to_owned()];
    cells.extend(brokers.iter().map(|broker| row.of(broker).map(with_spread).unwrap_or_default()));
    if let [first, second] = brokers {
        let ratio = row.of(first).zip(row.of(second)).map(|(first, second)| first.median / second.median);
        cells.push(ratio.filter(|ratio| ratio.is_finite()).map(rounded).unwrap_or_default());
    }
    cells
}

pub fn with_spread(cell: &Cell) -> String {
    let [median, min, max] = [cell.median, cell.min, cell.max].map(rounded);
    if cell.runs.len() > 1 { format!("{median} ({min} to {max})") } else { median }
}

/// At least three significant digits, down to a thousandth.
pub fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Figure, Findings};

    #[test]
    fn repeats_give_a_median_and_a_spread_and_two_brokers_a_ratio() {
        let mut report = Report::default();
        let mut add = |workload, broker, label, value| {
            report.add(workload, broker, Findings::of(vec![Figure { label, value }]));
        };
        [990.0, 100.0, 900.0].into_iter().for_each(|value| add("keyed", "Penstock", "records/s", value));
        [400.0, 200.0].into_iter().for_each(|value| add("keyed", "Kafka", "records/s", value));
        add("start", "Penstock", "s", 0.0251);
        report.note("A note.".to_owned());
        report.note("A note.".to_owned());
        let expected = "
Workload   Figure              Penstock              Kafka   Penstock / Kafka, per core
keyed      records/s   900 (100 to 990)   300 (200 to 400)                         3.00
start      s                      0.025

A note.
";
        assert_eq!(report.to_string(), expected);
    }
}
