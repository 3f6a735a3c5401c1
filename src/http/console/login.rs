//! Logging in and out. A broker judges the password or token, and a cookie then stands for the user.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cookie::{Cookie, SameSite};
use hyper::StatusCode;
use hyper::header::{COOKIE, ORIGIN, SET_COOKIE};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::answer::{self, Answer, Problem};
use super::desk::Call;
use super::sessions::Sessions;
use super::transport::Way;
use crate::client::{self, Node};
use crate::peer::relay::{Door, Outcome, Purpose};
use crate::wire::{ErrorCode, NodeId};

const CONCURRENT_LOGINS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(10);
const SECRET_MAX_BYTES: usize = 64 << 10;
const USER_MAX_BYTES: usize = 1 << 10;
const ONLY_CERTIFICATES: &str = "this cluster knows its users by their certificates, which the console cannot check; \
    add a SASL listener that needs none, or use the command line";

#[derive(Deserialize)]
struct Attempt {
    /// `None` with a token.
    user: Option<String>,
    secret: String,
}

pub struct Logins {
    node: NodeId,
    sessions: RefCell<Sessions>,
    turns: Rc<Semaphore>,
}

impl Logins {
    pub fn new(node: NodeId) -> Self {
        Self { node, sessions: RefCell::default(), turns: Rc::new(Semaphore::new(CONCURRENT_LOGINS)) }
    }

    pub fn user(&self, call: &Call) -> Option<String> {
        self.sessions.borrow().user(&self.token(call)?, Instant::now()).map(str::to_owned)
    }

    pub async fn admit(&self, way: &Way) -> Result<(), Problem> {
        match door(way).await? {
            Door::Open => Ok(()),
            Door::Locked { .. } => Err(Problem::new(StatusCode::UNAUTHORIZED, "log in first")),
        }
    }

    pub async fn describe(&self, way: &Way) -> Answer {
        let login = match door(way).await? {
            Door::Open => None,
            Door::Locked { takes_passwords, takes_tokens } => {
                Some(json!({ "takes_passwords": takes_passwords, "takes_tokens": takes_tokens }))
            }
        };
        answer::json(&json!({ "node": self.node, "user": way.user, "login": login }))
    }

    pub async fn log_in(&self, way: &Way, call: &Call) -> Answer {
        let Attempt { user, secret } = call.json()?;
        if secret.len() > SECRET_MAX_BYTES || user.as_ref().is_some_and(|user| user.len() > USER_MAX_BYTES) {
            return Err(Problem::invalid("the user's name, password or token is too long"));
        }
        door(way).await?;
        let wrong = if user.is_some() { "wrong user or password" } else { "the token was refused" };
        let (turns, way) = (Rc::clone(&self.turns), way.clone());
        let busy = || Problem::new(StatusCode::TOO_MANY_REQUESTS, "too many logins are under way; try again");
        // A task of its own, so that hanging up does not cut short the delay after a refusal.
        let judging = tokio::task::spawn_local(async move {
            let _turn = turns.try_acquire().ok()?;
            Some(ask(&way, Purpose::Login { user }, secret.into()).await)
        });
        match judging.await.ok().flatten().ok_or_else(busy)? {
            Ok(Outcome::Admitted { user, lifetime_ms }) => {
                let opened =
                    self.sessions.borrow_mut().open(&user, lifetime_ms.map(Duration::from_millis), Instant::now());
                let token = opened.map_err(|cause| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
                with_cookie(&self.cookie(call, token))
            }
            Err(error) if error.code != ErrorCode::SaslAuthenticationFailed => Err(error.into()),
            _ => Err(Problem::new(StatusCode::UNAUTHORIZED, wrong)),
        }
    }

    pub fn log_out(&self, call: &Call) -> Answer {
        self.sessions.borrow_mut().close(&self.token(call).unwrap_or_default());
        let mut cookie = self.cookie(call, String::new());
        cookie.make_removal();
        with_cookie(&cookie)
    }

    /// Nodes on one host share their cookies, whatever their ports.
    fn cookie_name(&self) -> String {
        format!("penstock-session-{}", self.node)
    }

    /// With no path, a browser sends it only to the API, wherever a proxy has put that.
    fn cookie(&self, call: &Call, token: String) -> Cookie<'static> {
        let has_tls = call.head.headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
        Cookie::build((self.cookie_name(), token)).http_only(true).same_site(SameSite::Strict).secure(has_tls).build()
    }

    fn token(&self, call: &Call) -> Option<String> {
        let lines = call.head.headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let (mut cookies, name) = (lines.flat_map(Cookie::split_parse).flatten(), self.cookie_name());
        cookies.find(|cookie| cookie.name() == name).map(|cookie| cookie.value().to_owned())
    }
}

/// It stands open for one who has logged in.
async fn door(way: &Way) -> Result<Door, Problem> {
    if way.user.is_some() {
        return Ok(Door::Open);
    }
    match ask(way, Purpose::Door, Bytes::new()).await? {
        Outcome::Door(door) if door != (Door::Locked { takes_passwords: false, takes_tokens: false }) => Ok(door),
        _ => Err(Problem::new(StatusCode::FORBIDDEN, ONLY_CERTIFICATES)),
    }
}

async fn ask(way: &Way, purpose: Purpose, payload: Bytes) -> client::Result<Outcome> {
    let late = |_| client::Error::new(ErrorCode::RequestTimedOut, "no broker answers; try again");
    Ok(tokio::time::timeout(PATIENCE, way.ask(Node::Any, purpose, payload)).await.map_err(late)??.0)
}

fn with_cookie(cookie: &Cookie) -> Answer {
    let mut response = answer::json(&())?;
    response.headers_mut().insert(SET_COOKIE, cookie.to_string().try_into().map_err(Problem::invalid)?);
    Ok(response)
}
