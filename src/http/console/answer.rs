//! Responses in JSON, and the status for each kind of failure.

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use serde::Serialize;

use crate::client;
use crate::wire::ErrorCode;

pub const JSON: &str = "application/json";

pub type Answer = Result<Response<String>, Problem>;

#[derive(Debug)]
pub struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn invalid(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn no_such_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "no such route; the console is at /, beside /health, /ready and /metrics")
    }

    pub fn into_response(self) -> Response<String> {
        let mut response = typed(JSON, serde_json::json!({ "error": self.message }).to_string());
        *response.status_mut() = self.status;
        response
    }
}

impl From<client::Error> for Problem {
    fn from(error: client::Error) -> Self {
        let status = match error.code {
            _ if client::is_denied(&error) => StatusCode::FORBIDDEN,
            ErrorCode::SaslAuthenticationFailed => StatusCode::FORBIDDEN,
            ErrorCode::UnknownTopicOrPartition | ErrorCode::GroupIdNotFound => StatusCode::NOT_FOUND,
            ErrorCode::BrokerNotAvailable => StatusCode::SERVICE_UNAVAILABLE,
            _ if client::Retry::may_pass(&error) => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error.message)
    }
}

pub fn json(value: &impl Serialize) -> Answer {
    let text = serde_json::to_string(value).map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
    Ok(typed(JSON, text))
}

pub fn typed(content_type: &'static str, body: String) -> Response<String> {
    let mut response = Response::new(body);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
