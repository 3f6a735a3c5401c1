//! The results as SVG: bars for each workload's figures, and a curve for each run that measured latency.

use std::collections::BTreeSet;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::table::{rounded, with_spread};
use super::{Curve, Percentile, Report, Row};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const FONT: &str = "sans-serif";
/// Blue and orange stay apart for colour-blind readers.
const COLOURS: [RGBColor; 2] = [RGBColor(0, 114, 178), RGBColor(230, 159, 0)];
const WIDTH_PX: u32 = 760;
const TITLE_PX: u32 = 40;
const CAPTION_PX: u32 = 36;
const BAR_PX: u32 = 24;
const CURVE_PX: u32 = 440;
/// The axis is this much longer than the longest bar, which leaves room for its text.
const BAR_AXIS_FACTOR: f64 = 1.6;

/// Each file's name and text.
pub fn draw_all(report: &Report) -> Result<Vec<(String, String)>> {
    let mut files = Vec::new();
    for workload in report.rows.iter().map(|row| row.workload).collect::<BTreeSet<_>>() {
        let rows: Vec<_> = report.rows.iter().filter(|row| row.workload == workload).collect();
        let height_px = rows.len() as u32 * (CAPTION_PX + BAR_PX * report.brokers.len() as u32);
        let bars = picture(workload, height_px, |area| {
            let panels = area.split_evenly((rows.len(), 1));
            panels.iter().zip(&rows).try_for_each(|(panel, row)| draw_bars(panel, &report.brokers, row))
        });
        files.push((format!("{workload}.svg"), bars?));
        let curves: Vec<_> = report.latency_curves.iter().filter(|curve| curve.workload == workload).collect();
        if !curves.is_empty() {
            let picture = picture(workload, CURVE_PX, |area| draw_curves(area, &report.brokers, &curves));
            files.push((format!("{workload}-percentiles.svg"), picture?));
        }
    }
    Ok(files)
}

fn picture(title: &str, height_px: u32, draw: impl FnOnce(&Area) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH_PX, TITLE_PX + height_px)).into_drawing_area();
        area.fill(&WHITE)?;
        draw(&area.titled(title, (FONT, 26))?)?;
        area.present()?;
    }
    Ok(svg)
}

/// A bar for each broker's median, with a line from its least value to its greatest.
fn draw_bars(panel: &Area, brokers: &[String], row: &Row) -> Result<()> {
    let longest = row.results.iter().map(|cell| cell.max).fold(f64::MIN_POSITIVE, f64::max);
    panel.draw(&Text::new(row.figure, (20, 14), (FONT, 17)))?;
    let mut chart = ChartBuilder::on(panel)
        .margin_top(CAPTION_PX - 4)
        .margin_left(20)
        .build_cartesian_2d(0.0..longest * BAR_AXIS_FACTOR, 0.0..brokers.len() as f64)?;
    for ((place, broker), colour) in brokers.iter().enumerate().zip(COLOURS) {
        let Some(cell) = row.of(broker) else { continue };
        let middle = (brokers.len() - place) as f64 - 0.5;
        chart.draw_series([Rectangle::new([(0.0, middle - 0.4), (cell.median, middle + 0.4)], colour.filled())])?;
        chart.draw_series([PathElement::new([(cell.min, middle), (cell.max, middle)], BLACK)])?;
        let text = format!("{broker}: {}", with_spread(cell));
        chart.draw_series([Text::new(text, (cell.max.max(0.0) + longest / 80.0, middle + 0.25), (FONT, 15))])?;
    }
    Ok(())
}

fn draw_curves(area: &Area, brokers: &[String], curves: &[&Curve]) -> Result<()> {
    let nines = |point: &Percentile| -(1.0 - point.percent / 100.0).log10();
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let least_ms = points().map(|point| point.ms).fold(f64::INFINITY, f64::min).max(0.001);
    let most_ms = points().map(|point| point.ms).fold(least_ms, f64::max);
    let most_nines = points().map(nines).fold(0.0, f64::max).round();
    let mut chart = ChartBuilder::on(area)
        .margin(24)
        .x_label_area_size(40)
        .y_label_area_size(60)
        .build_cartesian_2d(0.0..most_nines, (least_ms / 2.0..most_ms * 2.0).log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style((FONT, 15))
        .x_labels(most_nines as usize + 1)
        .x_label_formatter(&|nines| format!("{:.2}", 100.0 - 100.0 * 0.1_f64.powf(*nines)))
        .y_label_formatter(&|ms| rounded(*ms))
        .x_desc("percentile")
        .y_desc("ms from due to read")
        .draw()?;
    for (broker, colour) in brokers.iter().zip(COLOURS) {
        let style = colour.stroke_width(2);
        let line = |curve: &&Curve| {
            PathElement::new(curve.points.iter().map(|point| (nines(point), point.ms)).collect::<Vec<_>>(), style)
        };
        let lines = chart.draw_series(curves.iter().filter(|curve| curve.broker == *broker).map(line))?;
        lines.label(broker).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart.configure_series_labels().label_font((FONT, 15)).position(SeriesLabelPosition::UpperLeft).draw()?;
    Ok(())
}
