//! ListGroups: the groups that this broker coordinates.

use std::ops::RangeInclusive;

use kacrab_protocol::KafkaString;
use kacrab_protocol::generated::{ListGroupsRequestData, ListGroupsResponseData, ListedGroup};

use super::Context;
use crate::cluster::Operation;
use crate::coordinator::Outcome;
use crate::coordinator::group::{ListFilter, Listing};
use crate::wire::ErrorCode;

pub const VERSIONS: RangeInclusive<i16> = 0..=5;

pub async fn handle(context: &Context, request: ListGroupsRequestData) -> ListGroupsResponseData {
    let filter = ListFilter::new(&names(&request.states_filter), &names(&request.types_filter));
    let listed = context.ask_all_groups(move |groups, _, reply| Outcome::answer(reply, groups.list(&filter))).await;
    let (mut response, quietly) = (respond(listed), context.access.quietly());
    if quietly.cluster(Operation::Describe).is_err() {
        response.groups.retain(|group| quietly.group(Operation::Describe, group.group_id.as_str()).is_ok());
    }
    response
}

fn names(filter: &[KafkaString]) -> Vec<&str> {
    filter.iter().map(KafkaString::as_str).collect()
}

fn respond(partitions: Vec<Result<Vec<Listing>, ErrorCode>>) -> ListGroupsResponseData {
    let mut groups = Vec::new();
    for listed in partitions {
        match listed {
            Ok(listings) => groups.extend(listings.into_iter().map(show)),
            // The partition has moved, and its new leader lists it.
            Err(ErrorCode::NotCoordinator) => {}
            Err(code) => return ListGroupsResponseData { error_code: code.code(), ..Default::default() },
        }
    }
    ListGroupsResponseData { groups, ..Default::default() }
}

fn show(listing: Listing) -> ListedGroup {
    ListedGroup {
        group_id: listing.group_id.to_wire(),
        protocol_type: listing.protocol_type.unwrap_or_default().into(),
        group_state: KafkaString::from_static(listing.state),
        group_type: KafkaString::from_static(listing.group_type),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_that_has_moved_is_left_out_but_one_that_is_loading_fails_the_listing() {
        let listing = Listing { group_id: "g".into(), protocol_type: None, state: "Empty", group_type: "classic" };
        let beside = |code| {
            let response = respond(vec![Ok(vec![listing.clone()]), Err(code)]);
            (response.error_code, response.groups.len())
        };
        assert_eq!(beside(ErrorCode::NotCoordinator), (0, 1));
        assert_eq!(beside(ErrorCode::CoordinatorLoadInProgress), (14, 0));
    }
}
