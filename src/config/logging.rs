//! The form of the log, and how much it says.

use tracing::Level;

use super::values::Values;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogConfig {
    pub is_json: bool,
    pub level: Level,
}

impl LogConfig {
    pub(super) fn build(values: &Values) -> Self {
        Self { is_json: values.text("penstock.log.format") == Some("json"), level: values.typed("penstock.log.level") }
    }
}
