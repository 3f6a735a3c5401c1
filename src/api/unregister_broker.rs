//! UnregisterBroker, for a broker that is gone for good. One that starts again registers again.

use std::ops::RangeInclusive;

use kacrab_protocol::generated::{UnregisterBrokerRequestData, UnregisterBrokerResponseData};

use super::{Context, access, topic_changes};
use crate::cluster::Operation;
use crate::controller::Unregister;
use crate::wire::NodeId;

pub const VERSIONS: RangeInclusive<i16> = 0..=0;

pub async fn handle(context: &Context, request: UnregisterBrokerRequestData) -> UnregisterBrokerResponseData {
    let id = NodeId(request.broker_id);
    let result = match context.access.cluster(Operation::Alter) {
        Ok(()) => context.ask_controller(Unregister(id)).await.map_err(topic_changes::undecided).flatten(),
        Err(code) => Err(access::denied(code)),
    };
    if result.is_ok() {
        tracing::info!("unregistered broker {id}");
    }
    let (error_code, error_message) = topic_changes::error_fields(&result);
    UnregisterBrokerResponseData { error_code, error_message, ..Default::default() }
}
