//! Finds who answers a path.

use hyper::{Method, Response, StatusCode};

use super::Probes;

pub(super) struct Routes {
    pub probes: Probes,
}

impl Routes {
    pub async fn answer(&self, method: &Method, path: &str) -> Response<String> {
        self.probes.answer(method, path).await.unwrap_or_else(|| {
            let mut response = Response::new("the routes are /health, /ready and /metrics\n".into());
            *response.status_mut() = StatusCode::NOT_FOUND;
            response
        })
    }
}
