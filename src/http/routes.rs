//! `/health` and `/metrics`.

use std::sync::Arc;
use std::time::Duration;

use async_lock::OnceCell;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response, StatusCode};
use prometheus_client::registry::Registry;

use crate::runtime::mesh::Mesh;
use crate::shard::{self, Job};

const HEALTH_PATIENCE: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) struct Routes {
    pub registry: Registry,
    pub mesh: Mesh<Job>,
    pub ready: Arc<OnceCell<()>>,
}

impl Routes {
    pub async fn answer(&self, method: &Method, path: &str) -> Response<String> {
        match (method, path) {
            (&Method::GET | &Method::HEAD, "/health") => self.health().await,
            (&Method::GET | &Method::HEAD, "/metrics") => self.metrics(),
            (_, "/health" | "/metrics") => respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n"),
            _ => respond(StatusCode::NOT_FOUND, TEXT, "the routes are /health and /metrics\n"),
        }
    }

    async fn health(&self) -> Response<String> {
        match tokio::time::timeout(HEALTH_PATIENCE, shard::ask_every_shard(&self.mesh, |_, reply| reply.send(()))).await
        {
            Ok(true) if !self.ready.is_initialized() => {
                respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "the node has not joined its cluster yet\n")
            }
            Ok(true) => respond(StatusCode::OK, TEXT, "ok\n"),
            _ => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, "a shard is recovering or does not answer\n"),
        }
    }

    fn metrics(&self) -> Response<String> {
        let mut text = String::new();
        match prometheus_client::encoding::text::encode(&mut text, &self.registry) {
            Ok(()) => respond(StatusCode::OK, OPEN_METRICS, text),
            Err(error) => respond(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
        }
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
