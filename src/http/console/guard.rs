//! Keeps other web pages from using the console through a visitor's browser.

use std::net::IpAddr;

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{StatusCode, Uri};

use super::answer::Problem;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

/// `is_front_page` lets a link elsewhere lead here. That page holds no data, and its opener cannot read it.
pub fn check(headers: &HeaderMap, names: &[String], is_front_page: bool) -> Result<(), Problem> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host: Authority = text("host")
        .and_then(|host| host.parse().ok())
        .ok_or_else(|| Problem::new(StatusCode::BAD_REQUEST, "the request has no valid Host header"))?;
    if !is_ours(host.host(), names) {
        let cure = "add it to penstock.http.allowed.hosts";
        let message = format!("the console does not answer to the name {:?}; {cure}", host.host());
        return Err(Problem::new(StatusCode::FORBIDDEN, message));
    }
    let is_same =
        |origin: &str| origin.parse::<Uri>().is_ok_and(|it| it.scheme().is_some() && it.authority() == Some(&host));
    let is_link = is_front_page && text("sec-fetch-dest") == Some("document");
    if text("origin").is_none_or(is_same)
        && (is_link || matches!(text("sec-fetch-site"), None | Some("same-origin" | "none")))
    {
        return Ok(());
    }
    let message = "the console takes requests only from its own pages; a proxy must pass the Host header on unchanged";
    Err(Problem::new(StatusCode::FORBIDDEN, message))
}

/// Whoever controls any other name could point it at this node, and the browser would take the console for his site.
fn is_ours(host: &str, names: &[String]) -> bool {
    let host = host.trim_matches(['[', ']']).to_ascii_lowercase();
    host.parse::<IpAddr>().is_ok() || host == "localhost" || names.contains(&host)
}

pub fn protect(headers: &mut HeaderMap) {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
}
