//! The table of results.

use std::fmt;

/// One measured quantity.
#[derive(Clone, Copy, Debug)]
pub struct Figure {
    pub label: &'static str,
    pub value: f64,
}

/// A row for each figure of each workload, and a column for each broker.
#[derive(Debug, Default)]
pub struct Report {
    brokers: Vec<String>,
    rows: Vec<Row>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Row {
    workload: &'static str,
    label: &'static str,
    values: Vec<(String, f64)>,
}

impl Report {
    pub(crate) fn add(&mut self, workload: &'static str, broker: &str, figures: &[Figure]) {
        if !self.brokers.iter().any(|known| known == broker) {
            self.brokers.push(broker.to_owned());
        }
        for &Figure { label, value } in figures {
            let cell = (broker.to_owned(), value);
            match self.rows.iter_mut().find(|row| (row.workload, row.label) == (workload, label)) {
                Some(row) => row.values.push(cell),
                None => self.rows.push(Row { workload, label, values: vec![cell] }),
            }
        }
    }

    /// Adds a line under the table, once.
    pub(crate) fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    fn header(&self) -> Vec<String> {
        let mut cells = vec!["Workload".to_owned(), "Figure".to_owned()];
        cells.extend(self.brokers.iter().cloned());
        if let [first, second] = &self.brokers[..] {
            cells.push(format!("{first} / {second}, per core"));
        }
        cells
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        let value_of = |broker| row.values.iter().find(|(name, _)| name == broker).map(|&(_, value)| value);
        let mut values: Vec<_> = self.brokers.iter().map(value_of).collect();
        if let [first, second] = values[..] {
            values.push(first.zip(second).map(|(first, second)| first / second).filter(|ratio| ratio.is_finite()));
        }
        let numbers = values.into_iter().map(|value| value.map(rounded).unwrap_or_default());
        [row.workload.to_owned(), row.label.to_owned()].into_iter().chain(numbers).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const TEXT_COLUMNS: usize = 2;
        if self.rows.is_empty() {
            return Ok(());
        }
        let lines: Vec<_> = [self.header()].into_iter().chain(self.rows.iter().map(|row| self.cells(row))).collect();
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

/// At least three significant digits, down to a thousandth.
pub fn rounded(value: f64) -> String {
    if value == 0.0 {
        return "0".to_owned();
    }
    let decimals = [100.0, 10.0, 1.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_brokers_get_a_ratio_where_both_have_a_figure() {
        let mut report = Report::default();
        report.add("keyed", "Penstock", &[Figure { label: "records/s", value: 90_000.0 }]);
        report.add("keyed", "Kafka", &[Figure { label: "records/s", value: 30_000.0 }]);
        report.add("start", "Penstock", &[Figure { label: "s", value: 0.0251 }]);
        report.note("A note.".to_owned());
        report.note("A note.".to_owned());
        let expected = "
Workload   Figure      Penstock   Kafka   Penstock / Kafka, per core
keyed      records/s      90000   30000                         3.00
start      s              0.025

A note.
";
        assert_eq!(report.to_string(), expected);
    }
}
