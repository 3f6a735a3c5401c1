//! The web console: its files, its login, and the JSON that its pages read.
//!
//! It may use `admin` and the folders below. It knows nothing and changes nothing but by Kafka requests in its user's
//! name. They are made and taken apart on a thread of its own, so neither a shard nor a probe waits for that.

mod answer;
mod assets;
mod cluster;
mod desk;
mod groups;
mod guard;
mod login;
mod records;
mod sessions;
mod topics;
mod transport;

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use answer::{Answer, Problem};
use bytes::Bytes;
use desk::{Call, Desk};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::Semaphore;
pub(super) use transport::Way;

use crate::peer::relay::Relay;
use crate::runtime::reply::Reply;
use crate::shard::Published;

const API: &str = "/console/api/";
/// Fewer than the listener's connections, so that slow calls leave some for the probes.
const CONCURRENT_CALLS: usize = 16;
const BODY_MAX_BYTES: usize = 1 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

pub struct Console {
    host_names: Vec<String>,
    desk: async_channel::Sender<(Call, Reply<Answer>)>,
    places: Semaphore,
}

impl Console {
    pub fn start(relay: Arc<Relay>, published: Arc<Published>) -> io::Result<Self> {
        let (host_names, (desk, calls)) =
            (published.image().config().http_hosts.clone(), async_channel::bounded(CONCURRENT_CALLS));
        Desk::start(relay, published, calls)?;
        Ok(Self { host_names, desk, places: Semaphore::new(CONCURRENT_CALLS) })
    }

    /// `host` is the browser's address.
    pub(super) async fn answer(&self, request: Request<Incoming>, host: IpAddr) -> Response<String> {
        let mut response = self.route(request, host).await.unwrap_or_else(Problem::into_response);
        guard::protect(response.headers_mut());
        response
    }

    async fn route(&self, request: Request<Incoming>, host: IpAddr) -> Answer {
        let (head, body) = request.into_parts();
        let (path, is_read) = (head.uri.path(), matches!(head.method, Method::GET | Method::HEAD));
        if path != "/" && !path.starts_with("/console/") {
            return Err(Problem::no_such_route());
        }
        guard::check(&head.headers, &self.host_names, is_read && path == "/")?;
        let Some(route) = path.strip_prefix(API).map(str::to_owned) else {
            return assets::find(path).filter(|_| is_read).ok_or_else(Problem::no_such_route);
        };
        let busy = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the console is busy; try again");
        let _place = self.places.try_acquire().map_err(|_| busy())?;
        let body = if is_read { Bytes::new() } else { read_json(&head, body).await? };
        let (reply, answer) = Reply::pair();
        self.desk.try_send((Call { route, head, body, host }, reply)).map_err(|_| busy())?;
        answer.await.map_err(|_| busy())?
    }
}

/// No form on another site can send this type.
async fn read_json(head: &Parts, body: Incoming) -> Result<Bytes, Problem> {
    if head.headers.get(CONTENT_TYPE).is_none_or(|kind| kind != answer::JSON) {
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must be application/json"));
    }
    match tokio::time::timeout(BODY_PATIENCE, Limited::new(body, BODY_MAX_BYTES).collect()).await {
        Ok(Ok(whole)) => Ok(whole.to_bytes()),
        Ok(Err(_)) => Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "the body is cut short, or is over 1 MiB")),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time")),
    }
}
