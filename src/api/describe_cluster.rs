//! DescribeCluster: the cluster's id, and its brokers or its controllers, whichever this listener is for.
//!
//! With Penstock's field, it also gives this node's counters.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{DescribeClusterBroker, DescribeClusterRequestData, DescribeClusterResponseData};

use super::Context;
use crate::cluster::{AdvertisedListener, Broker, Image, Operation};
use crate::wire::{ErrorCode, NodeId, PartitionIndex, Refusal, TopicId, extension};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(context: &Context, request: DescribeClusterRequestData) -> DescribeClusterResponseData {
    let is_controller = context.listener().is_controller;
    let wants_counters = extension::is_attached(&request._unknown_tagged_fields);
    let needed = is_controller.then_some(Operation::Alter).or(wants_counters.then_some(Operation::Describe));
    if let Some(Err(code)) = needed.map(|operation| context.access.cluster(operation)) {
        return DescribeClusterResponseData { error_code: code.code(), ..Default::default() };
    }
    if let Err(refusal) = check_endpoint_type(request.endpoint_type, is_controller) {
        // Version 0 is older than the endpoint types and their error codes.
        let code = if context.version == 0 { ErrorCode::InvalidRequest } else { refusal.code };
        let error_message = Some(refusal.message.into());
        return DescribeClusterResponseData { error_code: code.code(), error_message, ..Default::default() };
    }
    let (image, listener) = (context.image(), &context.listener().name);
    let (brokers, controller) = match is_controller {
        true => controllers(&image, listener),
        false => brokers(&image, listener, request.include_fenced_brokers),
    };
    DescribeClusterResponseData {
        endpoint_type: request.endpoint_type,
        cluster_id: image.cluster_id().unwrap_or_default().to_owned().into(),
        controller_id: NodeId::to_wire(controller),
        brokers,
        _unknown_tagged_fields: if wants_counters {
            extension::attach(&context.broker.counters.snapshot())
        } else {
            Vec::new()
        },
        cluster_authorized_operations: context.access.cluster_operations(request.include_cluster_authorized_operations),
        ..Default::default()
    }
}

fn check_endpoint_type(asked: i8, is_controller: bool) -> Result<(), Refusal> {
    let mismatched = |message| Err(Refusal::new(ErrorCode::MismatchedEndpointType, message));
    match (asked, is_controller) {
        (BROKERS, false) | (CONTROLLERS, true) => Ok(()),
        (BROKERS, true) => {
            mismatched("this is a controller listener; to describe brokers, connect to a broker listener")
        }
        (CONTROLLERS, false) => {
            mismatched("this is a broker listener; to describe controllers, connect to a controller listener")
        }
        _ => {
            let message = format!("endpoint type {asked} is unknown; use 1 for brokers or 2 for controllers");
            Err(Refusal::new(ErrorCode::UnsupportedEndpointType, message))
        }
    }
}

/// With the one that clients are to send admin requests to, which any live broker can be.
fn brokers(image: &Image, listener: &str, include_fenced: bool) -> (Vec<DescribeClusterBroker>, Option<NodeId>) {
    let describe = |broker: &Broker| {
        let (rack, is_fenced) = (broker.rack.clone().map(Into::into), !image.is_live(broker.id));
        Some(DescribeClusterBroker { rack, is_fenced, ..node(broker.id, broker.listener(listener)?) })
    };
    let brokers: Vec<_> = image.brokers().filter_map(describe).filter(|it| include_fenced || !it.is_fenced).collect();
    let controller = brokers.iter().find(|broker| !broker.is_fenced).map(|broker| NodeId(broker.broker_id));
    (brokers, controller)
}

/// With the active one. Kafka never fences a controller, so those that are down are listed too.
fn controllers(image: &Image, listener: &str) -> (Vec<DescribeClusterBroker>, Option<NodeId>) {
    let describe = |controller: &Broker| {
        Some(node(controller.id, controller.controller_listeners.iter().find(|it| it.name == listener)?))
    };
    let controllers: Vec<_> = image.brokers().filter_map(describe).collect();
    let active = image.live_leader(TopicId::METADATA, PartitionIndex(0)).map(|(leader, _)| leader);
    let active = active.filter(|leader| controllers.iter().any(|listed| listed.broker_id == leader.0));
    (controllers, active)
}

fn node(id: NodeId, address: &AdvertisedListener) -> DescribeClusterBroker {
    let (host, port) = (address.host.clone().into(), address.port.into());
    DescribeClusterBroker { broker_id: id.0, host, port, ..Default::default() }
}
