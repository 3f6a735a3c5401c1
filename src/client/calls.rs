//! One request to one node, in the newest version that both sides know.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use kacrab_protocol::frame::{RequestFrameSpec, decode_response_envelope, encode_request_frame};
use kacrab_protocol::generated::{ApiVersion, ApiVersionsRequestData};

use super::{Error, Node, Request, Result, Retry, Transport, check, text};
use crate::wire::{ErrorCode, NodeId};

const BRIEF_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Settings {
    pub client_id: String,
    /// For one response.
    pub request_timeout: Duration,
    /// For one operation, with its retries.
    pub patience: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        // The Java client's, which leave time to try again after a request to a broker that hangs.
        Self {
            client_id: "penstock".into(),
            request_timeout: Duration::from_secs(30),
            patience: Duration::from_secs(60),
        }
    }
}

/// Its clones share one transport, and what is known of the cluster.
#[derive(Clone)]
pub struct Client {
    pub(super) shared: Rc<Shared>,
    pub(super) is_brief: bool,
}

pub(super) struct Shared {
    pub transport: Box<dyn Transport>,
    settings: Settings,
    last_correlation_id: Cell<i32>,
    versions: RefCell<BTreeMap<Node, Vec<ApiVersion>>>,
    /// By topic and partition, as of the last metadata.
    pub leaders: RefCell<BTreeMap<String, Vec<Option<NodeId>>>>,
}

impl Client {
    /// It sends nothing until it is asked to.
    pub fn new(transport: impl Transport + 'static, settings: Settings) -> Self {
        let (last_correlation_id, versions, leaders) = Default::default();
        let shared = Shared { transport: Box::new(transport), settings, last_correlation_id, versions, leaders };
        Self { shared: Rc::new(shared), is_brief: false }
    }

    /// For a description, which is better with a gap than late: it gives a node a few seconds, and waits for no election.
    pub fn briefly(&self) -> Self {
        Self { shared: Rc::clone(&self.shared), is_brief: true }
    }

    fn limited(&self, time: Duration) -> Duration {
        if self.is_brief { time.min(BRIEF_PATIENCE) } else { time }
    }

    pub fn retry(&self) -> Retry {
        Retry::within(self.limited(self.shared.settings.patience))
    }

    /// For a request's own `timeout_ms`, so that the broker gives up before the client does.
    pub fn broker_timeout_ms(&self) -> i32 {
        (self.limited(self.shared.settings.request_timeout).as_millis() * 4 / 5).try_into().unwrap_or(i32::MAX)
    }

    /// Tries again until the node answers. The codes in its answer are the caller's to check.
    pub async fn ask<R: Request>(&self, to: Node, request: &R) -> Result<R::Response> {
        self.retry().run(async || self.send(to, request).await).await
    }

    /// Tries once.
    pub async fn send<R: Request>(&self, to: Node, request: &R) -> Result<R::Response> {
        self.exchange(to, request, self.version::<R>(to).await?).await
    }

    /// The version in which the request goes to this node. The error is `UnsupportedVersion` if there is none.
    pub async fn version<R: Request>(&self, to: Node) -> Result<i16> {
        if !self.shared.versions.borrow().contains_key(&to) {
            let request = ApiVersionsRequestData {
                client_software_name: text("penstock"),
                client_software_version: text(env!("CARGO_PKG_VERSION")),
                ..Default::default()
            };
            let response = self.exchange(to, &request, *ApiVersionsRequestData::VERSIONS.end()).await?;
            check(response.error_code, None)?;
            self.shared.versions.borrow_mut().insert(to, response.api_keys);
        }
        let versions = self.shared.versions.borrow();
        let served = versions[&to].iter().find(|api| api.api_key == R::KEY as i16);
        let newest =
            served.and_then(|api| R::VERSIONS.rev().find(|it| (api.min_version..=api.max_version).contains(it)));
        newest.ok_or_else(|| {
            let (name, key, first) = (name(to), R::KEY, *R::VERSIONS.start());
            let message =
                format!("{name} does not serve {key:?} in version {first}; it may be too old, or a controller");
            Error::new(ErrorCode::UnsupportedVersion, message)
        })
    }

    async fn exchange<R: Request>(&self, to: Node, request: &R, api_version: i16) -> Result<R::Response> {
        let Shared { transport, settings, last_correlation_id, versions, .. } = &*self.shared;
        let correlation_id = last_correlation_id.get().wrapping_add(1) & i32::MAX;
        last_correlation_id.set(correlation_id);
        let (api_key, client_id) = (R::KEY, settings.client_id.as_str());
        let spec = RequestFrameSpec { api_key, api_version, correlation_id, client_id, capacity_hint: 256 };
        let frame = encode_request_frame(spec, |body| request.encode(body, api_version))
            .map_err(|cause| Error::new(ErrorCode::InvalidRequest, format!("cannot encode {api_key:?}: {cause}")))?;

        let limit = self.limited(settings.request_timeout);
        let late = || Error::new(ErrorCode::RequestTimedOut, format!("{} did not answer within {limit:?}", name(to)));
        let response = tokio::time::timeout(limit, transport.exchange(to, frame.freeze())).await;
        // The node may come back as another release.
        let response =
            response.unwrap_or_else(|_| Err(late())).inspect_err(|_| drop(versions.borrow_mut().remove(&to)))?;

        let envelope = decode_response_envelope(api_key, api_version, response).ok();
        let envelope = envelope.filter(|envelope| envelope.correlation_id == correlation_id);
        envelope.and_then(|mut envelope| R::decode(&mut envelope.body, api_version).ok()).ok_or_else(|| {
            Error::new(ErrorCode::UnknownServerError, format!("{} sent a malformed answer to {api_key:?}", name(to)))
        })
    }
}

fn name(node: Node) -> String {
    match node {
        Node::Any => "the broker".into(),
        Node::Broker(id) => format!("broker {id}"),
    }
}
