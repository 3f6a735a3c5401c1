//! `/health`, `/ready` and `/metrics`, which need no login.

mod exposition;
mod node;
mod process;

use std::sync::Arc;
use std::time::Duration;

use async_lock::OnceCell;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Method, Response, StatusCode};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;

use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::reply::Reply;
use crate::shard::{self, Job, Published};

const PATIENCE: Duration = Duration::from_secs(2);
const TEXT: &str = "text/plain; charset=utf-8";
const NO_ANSWER: &str = "a shard is recovering or does not answer";

pub struct Probes {
    /// Penstock's own metrics, and those that have the same names in every program.
    registries: [Registry; 2],
    mesh: Mesh<Job>,
    joined: Arc<OnceCell<()>>,
}

impl Probes {
    pub fn new(mut registry: Registry, mesh: Mesh<Job>, published: Arc<Published>, joined: Arc<OnceCell<()>>) -> Self {
        node::register(&mut registry, published);
        let mut standard = Registry::default();
        standard.register_collector(Box::new(process::ProcessMetrics));
        Self { registries: [registry, standard], mesh, joined }
    }

    /// `None` if the path is not a probe's.
    pub async fn answer(&self, method: &Method, path: &str) -> Option<Response<String>> {
        Some(match (method, path) {
            (&Method::GET | &Method::HEAD, "/health") => verdict(self.health()).await,
            (&Method::GET | &Method::HEAD, "/ready") => verdict(self.readiness()).await,
            (&Method::GET | &Method::HEAD, "/metrics") => match exposition::encode(&self.registries) {
                Ok(text) => respond(StatusCode::OK, prometheus_text::CONTENT_TYPE, text),
                Err(error) => respond(StatusCode::INTERNAL_SERVER_ERROR, TEXT, format!("{error}\n")),
            },
            (_, "/health" | "/ready" | "/metrics") => respond(StatusCode::METHOD_NOT_ALLOWED, TEXT, "use GET\n".into()),
            _ => return None,
        })
    }

    async fn health(&self) -> Result<(), String> {
        if !shard::ask_every_shard(&self.mesh, |_, reply| reply.send(())).await {
            return Err(NO_ANSWER.into());
        }
        self.joined.get().copied().ok_or_else(|| "the node has not joined its cluster yet".into())
    }

    async fn readiness(&self) -> Result<(), String> {
        self.health().await?;
        let (reply, answer) = Reply::pair();
        self.mesh.send(ShardId::FIRST, Box::new(|local| reply.send(local.fitness()))).await;
        answer.await.or(Err(NO_ANSWER))?.map_err(|unfit| unfit.to_string())
    }
}

async fn verdict(check: impl Future<Output = Result<(), String>>) -> Response<String> {
    match tokio::time::timeout(PATIENCE, check).await.unwrap_or_else(|_| Err(NO_ANSWER.into())) {
        Ok(()) => respond(StatusCode::OK, TEXT, "ok\n".into()),
        Err(cause) => respond(StatusCode::SERVICE_UNAVAILABLE, TEXT, cause + "\n"),
    }
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
