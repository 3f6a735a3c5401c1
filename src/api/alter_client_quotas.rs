//! AlterClientQuotas: sets and removes the rates of users and client ids.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use kacrab_protocol::generated::alter_client_quotas_request::{
    AlterClientQuotasRequestData, EntityData, EntryData, OpData,
};
use kacrab_protocol::generated::alter_client_quotas_response::{self as response, AlterClientQuotasResponseData};

use super::describe_client_quotas::{CLIENT_ID, IP, USER};
use super::{Context, access, mentions, topic_changes};
use crate::cluster::{Operation, QuotaEntity, QuotaKind, QuotaName};
use crate::controller::{AlterQuotas, QuotaChange};
use crate::wire::{ErrorCode, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

const MAX_ENTITIES: usize = 1000;
const NAME_MAX_BYTES: usize = 1000;

pub async fn handle(context: &Context, mut request: AlterClientQuotasRequestData) -> AlterClientQuotasResponseData {
    let length = mentions::check_length(&mut request.entries, MAX_ENTITIES);
    let allowed = context.access.cluster(Operation::AlterConfigs).map_err(access::denied).and(length);
    let (mut seen, is_dry_run) = (BTreeSet::new(), request.validate_only);
    let screened = request.entries.iter().map(|entry| {
        let change = allowed.clone().and_then(|()| read(entry))?;
        match seen.insert(change.entity.clone()) {
            true => Ok(change),
            false => Err(invalid("the request names this entity more than once; name it once")),
        }
    });
    let verdicts = topic_changes::decide(context, screened, |changes| AlterQuotas { changes, is_dry_run }).await;
    if let (count @ 1.., false) = (verdicts.iter().flatten().count(), is_dry_run) {
        tracing::info!(
            "{:?} changed the quotas of {count} user(s) or client id(s)",
            context.access.requester.principal()
        );
    }
    let entries = request.entries.into_iter().zip(verdicts).map(|(entry, verdict)| {
        let show = |EntityData { entity_type, entity_name, .. }| response::EntityData {
            entity_type,
            entity_name,
            ..Default::default()
        };
        let (error_code, error_message) = topic_changes::error_fields(&verdict);
        let entity = entry.entity.into_iter().map(show).collect();
        response::EntryData { error_code, error_message, entity, ..Default::default() }
    });
    AlterClientQuotasResponseData { entries: entries.collect(), ..Default::default() }
}

fn read(entry: &EntryData) -> Result<QuotaChange, Refusal> {
    let edit = |(op, is_repeated): (&OpData, bool)| match is_repeated {
        true => Err(invalid("a key is named more than once; name it once")),
        false => edit(op),
    };
    let edits = mentions::distinct(&entry.ops, |op| op.key.as_str()).into_iter().map(edit);
    Ok(QuotaChange { entity: entity(&entry.entity)?, edits: edits.collect::<Result<_, _>>()? })
}

fn entity(parts: &[EntityData]) -> Result<QuotaEntity, Refusal> {
    if parts.is_empty() {
        return Err(invalid("the entity is empty; name a user, a client id or both"));
    }
    let mut entity = QuotaEntity { user: QuotaName::Absent, client_id: QuotaName::Absent };
    for part in parts {
        let place = match part.entity_type.as_str() {
            USER => &mut entity.user,
            CLIENT_ID => &mut entity.client_id,
            IP => return Err(invalid("Penstock has no quotas by address; use max.connections.per.ip")),
            other => return Err(invalid(format!("the entity type {other:?} is unknown; use {USER} or {CLIENT_ID}"))),
        };
        *place = match part.entity_name.as_ref().map(|name| name.as_str()) {
            _ if *place != QuotaName::Absent => return Err(invalid("an entity type is named twice; name it once")),
            None => QuotaName::Default,
            Some(name) if (1..=NAME_MAX_BYTES).contains(&name.len()) => QuotaName::Named(name.into()),
            Some(_) => return Err(invalid(format!("a name must have from 1 to {NAME_MAX_BYTES} bytes; change it"))),
        };
    }
    Ok(entity)
}

fn edit(op: &OpData) -> Result<(QuotaKind, Option<f64>), Refusal> {
    let key = op.key.as_str();
    let kind = QuotaKind::ALL.into_iter().find(|kind| kind.name() == key).ok_or_else(|| {
        invalid(format!("Penstock has no quota {key:?}; use {}", QuotaKind::ALL.map(QuotaKind::name).join(", ")))
    })?;
    let is_in_range = op.value > 0.0 && op.value <= i64::MAX as f64;
    match kind {
        _ if op.remove => Ok((kind, None)),
        _ if !is_in_range => Err(invalid(format!("{key} is out of range; set it above 0, or delete it"))),
        QuotaKind::Produce | QuotaKind::Fetch if op.value.fract() != 0.0 => {
            Err(invalid(format!("{key} is in bytes a second; set it to a whole number")))
        }
        _ => Ok((kind, Some(op.value))),
    }
}

fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, message)
}
