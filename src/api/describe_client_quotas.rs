//! DescribeClientQuotas: the users and client ids that a filter matches, with their rates.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::describe_client_quotas_request::{ComponentData, DescribeClientQuotasRequestData};
use kacrab_protocol::generated::describe_client_quotas_response::{
    DescribeClientQuotasResponseData, EntityData, EntryData, ValueData,
};

use super::{Context, access, topic_changes};
use crate::cluster::{Operation, QuotaEntity, QuotaKind, QuotaName, Rates};
use crate::wire::{ErrorCode, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=1;

pub(super) const USER: &str = "user";
pub(super) const CLIENT_ID: &str = "client-id";
pub(super) const IP: &str = "ip";

const EXACT: i8 = 0;
const DEFAULT: i8 = 1;
const SPECIFIED: i8 = 2;

/// By entity type. `None` matches any name, and the default.
type Filter<'a> = BTreeMap<&'a str, Option<QuotaName>>;

pub async fn handle(context: &Context, request: DescribeClientQuotasRequestData) -> DescribeClientQuotasResponseData {
    let allowed = context.access.cluster(Operation::DescribeConfigs).map_err(access::denied);
    let (filter, image) = (allowed.and_then(|()| read(&request.components)), context.image());
    let (error_code, error_message) = topic_changes::error_fields(&filter);
    let entries = filter.ok().map(|filter| {
        image.quotas().iter().filter(|(entity, _)| matches(&filter, request.strict, entity)).map(show).collect()
    });
    DescribeClientQuotasResponseData { error_code, error_message, entries, ..Default::default() }
}

fn read(components: &[ComponentData]) -> Result<Filter<'_>, Refusal> {
    let (mut filter, invalid) = (Filter::new(), |message| Err(Refusal::new(ErrorCode::InvalidRequest, message)));
    for component in components {
        let kind = component.entity_type.as_str();
        if ![USER, CLIENT_ID, IP].contains(&kind) {
            let message = format!("the entity type {kind:?} is unknown; use {USER} or {CLIENT_ID}");
            return Err(Refusal::new(ErrorCode::UnsupportedVersion, message));
        }
        let wanted = match (component.match_type, &component.r#match) {
            (EXACT, Some(name)) => Some(QuotaName::Named(name.to_string())),
            (DEFAULT, None) => Some(QuotaName::Default),
            (SPECIFIED, None) => None,
            _ => return invalid("the kind of match does not suit its name; give a name with an exact match only"),
        };
        if filter.insert(kind, wanted).is_some() {
            return invalid("an entity type is named twice; name it once");
        }
    }
    Ok(filter)
}

fn parts(entity: &QuotaEntity) -> [(&'static str, &QuotaName); 2] {
    [(USER, &entity.user), (CLIENT_ID, &entity.client_id)]
}

/// A strict filter matches no entity that has a part which the filter does not name.
fn matches(filter: &Filter, is_strict: bool, entity: &QuotaEntity) -> bool {
    let suits = |(kind, name): (&str, &QuotaName)| match filter.get(kind) {
        None => !is_strict || *name == QuotaName::Absent,
        Some(None) => *name != QuotaName::Absent,
        Some(Some(wanted)) => name == wanted,
    };
    !filter.contains_key(IP) && parts(entity).into_iter().all(suits)
}

fn show((entity, rates): (&QuotaEntity, &Rates)) -> EntryData {
    let part = |(kind, name): (&'static str, &QuotaName)| {
        let entity_name = match name {
            QuotaName::Absent => return None,
            QuotaName::Default => None,
            QuotaName::Named(name) => Some(name.clone().into()),
        };
        Some(EntityData { entity_type: KafkaString::from_static(kind), entity_name, ..Default::default() })
    };
    let value = |kind: QuotaKind| {
        Some(ValueData { key: KafkaString::from_static(kind.name()), value: rates.get(kind)?, ..Default::default() })
    };
    let values = QuotaKind::ALL.into_iter().filter_map(value).collect();
    EntryData { entity: parts(entity).into_iter().filter_map(part).collect(), values, ..Default::default() }
}
