//! DescribeCluster: the cluster's id, and its brokers or its controllers, whichever this listener is for.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{DescribeClusterBroker, DescribeClusterRequestData, DescribeClusterResponseData};

use super::{Context, authorized_operations};
use crate::cluster::Image;
use crate::wire::{ErrorCode, NodeId, Refusal};

pub const VERSIONS: RangeInclusive<i16> = 0..=2;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub async fn handle(context: &Context, request: DescribeClusterRequestData) -> DescribeClusterResponseData {
    let is_controller = context.listener().is_controller;
    if let Err(refusal) = check_endpoint_type(request.endpoint_type, is_controller) {
        // Version 0 is older than the endpoint types and their error codes.
        let code = if context.version == 0 { ErrorCode::InvalidRequest } else { refusal.code };
        let error_message = Some(refusal.message.into());
        return DescribeClusterResponseData { error_code: code.code(), error_message, ..Default::default() };
    }
    let image = context.image();
    let brokers = if is_controller { vec![this_controller(context)] } else { brokers(context, &image) };
    let controller = Some(context.config().node_id).filter(|id| brokers.iter().any(|broker| broker.broker_id == id.0));
    DescribeClusterResponseData {
        endpoint_type: request.endpoint_type,
        cluster_id: image.cluster_id().unwrap_or_default().to_owned().into(),
        controller_id: NodeId::to_wire(controller),
        brokers,
        cluster_authorized_operations: authorized_operations::if_asked(
            request.include_cluster_authorized_operations,
            authorized_operations::ON_CLUSTER,
        ),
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

fn brokers(context: &Context, image: &Image) -> Vec<DescribeClusterBroker> {
    let reachable = image.brokers().filter_map(|broker| Some((broker, broker.listener(&context.listener().name)?)));
    reachable.map(|(broker, address)| node(broker.id, &address.host, address.port, broker.rack.as_deref())).collect()
}

fn this_controller(context: &Context) -> DescribeClusterBroker {
    let address = &context.listener().advertised;
    node(context.config().node_id, &address.host, address.port, None)
}

fn node(id: NodeId, host: &str, port: u16, rack: Option<&str>) -> DescribeClusterBroker {
    DescribeClusterBroker {
        broker_id: id.0,
        host: host.to_owned().into(),
        port: port.into(),
        rack: rack.map(|rack| rack.to_owned().into()),
        ..Default::default()
    }
}
