//! Prometheus's text format, in which a metric has one heading and its series stand together.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeGaugeValue, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

/// The library writes a heading for each shard that registered the metric, which strict parsers refuse.
pub(super) fn encode(registries: &[Registry]) -> Result<String, fmt::Error> {
    let mut text = String::new();
    registries.iter().try_for_each(|registry| prometheus_text::encode(&mut text, registry))?;
    let mut metrics = BTreeMap::<&str, Vec<&str>>::new();
    let lines: Vec<_> = text.split_inclusive('\n').collect();
    for block in lines.chunk_by(|_, next| !next.starts_with("# HELP ")) {
        let (heading, series) = block.split_at(block.partition_point(|line| line.starts_with('#')));
        metrics.entry(block[0]).or_insert_with(|| heading.to_vec()).extend(series);
    }
    Ok(metrics.into_values().flatten().collect())
}

/// One that has no labels.
pub(super) fn gauge(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    value: impl EncodeGaugeValue,
) -> fmt::Result {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value)
}
