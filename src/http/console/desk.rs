//! The console's thread. It finds who is calling, and which function answers.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use async_channel::Receiver;
use bytes::Bytes;
use hyper::Method;
use hyper::http::request::Parts;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::task::{self, LocalSet};

use super::answer::{Answer, Problem};
use super::login::Logins;
use super::transport::Way;
use super::{cluster, groups, records, topics};
use crate::client::{Client, Settings};
use crate::peer::relay::Relay;
use crate::runtime::reply::Reply;
use crate::shard::Published;

const PATIENCE: Duration = Duration::from_secs(20);
/// Each holds a response from every broker.
const CONCURRENT_SEARCHES: usize = 2;

pub struct Call {
    /// The path below the API's.
    pub route: String,
    pub head: Parts,
    pub body: Bytes,
    pub host: IpAddr,
}

impl Call {
    pub fn parameter(&self, name: &str) -> Option<String> {
        let mut pairs = form_urlencoded::parse(self.head.uri.query()?.as_bytes());
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// Of the topic or group that it is about.
    pub fn name(&self) -> Result<String, Problem> {
        self.parameter("name").ok_or_else(|| Problem::invalid("the parameter \"name\" is missing"))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        serde_json::from_slice(&self.body)
            .map_err(|cause| Problem::invalid(format_args!("the body is not valid: {cause}")))
    }
}

pub struct Desk {
    relay: Arc<Relay>,
    published: Arc<Published>,
    logins: Logins,
    searches: Semaphore,
}

impl Desk {
    pub fn start(
        relay: Arc<Relay>,
        published: Arc<Published>,
        calls: Receiver<(Call, Reply<Answer>)>,
    ) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let serve = move || {
            let logins = Logins::new(published.image().config().node_id);
            LocalSet::new().block_on(
                &runtime,
                Rc::new(Self { relay, published, logins, searches: Semaphore::new(CONCURRENT_SEARCHES) }).serve(calls),
            );
        };
        thread::Builder::new().name("console".into()).spawn(serve).map(drop)
    }

    async fn serve(self: Rc<Self>, calls: Receiver<(Call, Reply<Answer>)>) {
        while let Ok((call, mut reply)) = calls.recv().await {
            let desk = Rc::clone(&self);
            task::spawn_local(async move {
                tokio::select! {
                    answer = desk.answer(&call) => reply.send(answer),
                    () = reply.abandoned() => {}
                }
            });
        }
    }

    async fn answer(&self, call: &Call) -> Answer {
        let (relay, published) = (Arc::clone(&self.relay), Arc::clone(&self.published));
        let way = Way { relay, published, host: call.host, user: self.logins.user(call) };
        let route = (&call.head.method, call.route.as_str());
        match route {
            (&Method::GET, "session") => return self.logins.describe(&way).await,
            (&Method::POST, "login") => return self.logins.log_in(&way, call).await,
            (&Method::POST, "logout") => return self.logins.log_out(call),
            _ => self.logins.admit(&way).await?,
        }
        let settings = Settings { client_id: "penstock-console".into(), request_timeout: PATIENCE, patience: PATIENCE };
        let client = &Client::new(way, settings);
        match route {
            (&Method::GET, "cluster") => cluster::status(client).await,
            (&Method::GET, "load") => cluster::load(client).await,
            (&Method::GET, "topics") => topics::list(client).await,
            (&Method::POST, "topics") => topics::create(client, call.json()?).await,
            (&Method::GET, "topic") => topics::describe(client, &call.name()?).await,
            (&Method::POST, "topic/configs") => topics::configure(client, &call.name()?, call.json()?).await,
            (&Method::POST, "topic/records") => {
                let _turn = self.searches.acquire().await;
                records::browse(client, &call.name()?, call.json()?).await
            }
            (&Method::POST, "topic/growth/preview") => topics::plan_growth(client, &call.name()?, call.json()?).await,
            (&Method::POST, "topic/growth") => topics::grow(client, &call.name()?, call.json()?).await,
            (&Method::GET, "groups") => groups::list(client).await,
            (&Method::GET, "group") => groups::describe(client, &call.name()?).await,
            (&Method::GET, "group/history") => groups::history(client, &call.name()?).await,
            (&Method::POST, "group/lift") => groups::lift(client, &call.name()?, call.json()?).await,
            (&Method::POST, "group/reset/preview") => groups::plan_reset(client, &call.name()?, call.json()?).await,
            (&Method::POST, "group/reset") => groups::reset(client, &call.name()?, call.json()?).await,
            _ => Err(Problem::no_such_route()),
        }
    }
}
