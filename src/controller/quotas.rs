//! Setting and removing quotas.

use rkyv::{Archive, Deserialize, Serialize};

use super::{Controller, Decision, Verdicts, limits};
use crate::cluster::{MetadataRecord, QuotaEntity, QuotaKind};

const CLUSTER_MAX_ENTITIES: usize = 100_000;

/// No entity is named twice.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct AlterQuotas {
    pub changes: Vec<QuotaChange>,
    pub is_dry_run: bool,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct QuotaChange {
    pub entity: QuotaEntity,
    /// `None` removes one.
    pub edits: Vec<(QuotaKind, Option<f64>)>,
}

impl Controller {
    pub(super) fn alter_quotas(&self, AlterQuotas { changes, is_dry_run }: AlterQuotas) -> Decision<Verdicts<()>> {
        let (mut records, mut count) = (Vec::new(), self.image.quotas().count());
        let decide = |QuotaChange { entity, edits }| {
            let before = self.image.quotas().of(&entity);
            let mut rates = before;
            edits.into_iter().for_each(|(kind, rate)| rates.set(kind, rate));
            if before.is_empty() && !rates.is_empty() {
                limits::check_total("users and client ids with quotas", count, CLUSTER_MAX_ENTITIES)?;
                count += 1;
            }
            records.extend((rates != before).then_some(MetadataRecord::QuotaSet { entity, rates }));
            Ok(())
        };
        let reply = changes.into_iter().map(decide).collect();
        Decision { records, reply }.unless_dry_run(is_dry_run)
    }
}
