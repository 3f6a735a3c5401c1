//! Who is at the other end of a connection, and how far its login has come.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kacrab_protocol::generated::ApiKey;

use super::Broker;
use crate::api::Hangup;
use crate::cluster::Requester;
use crate::config::Mechanism;
use crate::runtime::clock::{Moment, Now};
use crate::runtime::executor;
use crate::security::{Admission, Channel, Credentials, Exchange, LoginFailure, Progress};
use crate::wire::{ErrorCode, Refusal};

/// As in Kafka, a session is renewed no more often.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitsHandshake,
    /// With `is_bare`, the messages are not wrapped in requests.
    Exchanging {
        is_bare: bool,
    },
    Open {
        until: Option<Moment>,
    },
    /// It is closed once it has been told.
    Refused,
}

pub struct Session {
    broker: Rc<Broker>,
    listener: usize,
    /// Only of a listener that has SASL.
    channel: Option<Arc<Channel>>,
    requester: RefCell<Rc<Requester>>,
    stage: Cell<Stage>,
    exchange: Cell<Option<Exchange>>,
    /// Of its first login. A later one must have the same, and the same user.
    mechanism: Cell<Option<Mechanism>>,
    is_provisional: Cell<bool>,
    next_renewal: Cell<Moment>,
}

/// The reply to a step, and how long the session lasts if it was the last.
pub(in crate::api) type Step = Result<(Vec<u8>, Option<Duration>), Refusal>;

impl Session {
    /// `user` is the one that a certificate names.
    pub(super) fn new(broker: Rc<Broker>, listener: usize, host: IpAddr, user: Option<&str>) -> Self {
        let channel = broker.channel(listener).filter(|it| it.has_sasl()).cloned();
        let requester = Rc::new(user.map_or_else(|| Requester::anonymous(host), |user| Requester::new(user, host)));
        let stage = if channel.is_some() { Stage::AwaitsHandshake } else { Stage::Open { until: None } };
        let (exchange, mechanism, is_provisional, next_renewal) = Default::default();
        Self {
            broker,
            listener,
            channel,
            requester: requester.into(),
            stage: stage.into(),
            exchange,
            mechanism,
            is_provisional,
            next_renewal,
        }
    }

    pub(super) fn skip_login(&self) {
        self.stage.set(Stage::Open { until: None });
    }

    pub fn requester(&self) -> Rc<Requester> {
        Rc::clone(&self.requester.borrow())
    }

    pub fn is_open(&self) -> bool {
        matches!(self.stage.get(), Stage::Open { .. })
    }

    /// Its password was checked against this node's own, before the metadata was current. That does only for a peer.
    pub fn is_provisional(&self) -> bool {
        self.is_provisional.get()
    }

    pub(super) fn expects_bare_message(&self) -> bool {
        self.stage.get() == Stage::Exchanging { is_bare: true }
    }

    /// Call it after each response.
    pub fn check_not_refused(&self) -> Result<(), Hangup> {
        if self.stage.get() == Stage::Refused { Err(Hangup::LoginRefused) } else { Ok(()) }
    }

    pub(super) fn admit(&self, key: ApiKey) -> Result<(), Hangup> {
        match (self.stage.get(), key) {
            (Stage::Open { until: None }, _) => return Ok(()),
            (Stage::Refused, _) => {}
            (_, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate) => return Ok(()),
            (Stage::Open { until: Some(end) }, _) if Now::read().moment < end => return Ok(()),
            (Stage::Open { .. }, _) => {
                self.refuse(&format_args!(
                    "the session of {:?} has ended, and was not renewed",
                    self.requester().principal()
                ));
            }
            _ => self.refuse(&format_args!("it sent {key:?} before its login; check its security.protocol")),
        }
        Err(Hangup::LoginRefused)
    }

    pub(in crate::api) fn mechanisms(&self) -> impl Iterator<Item = Mechanism> {
        self.channel.iter().flat_map(|channel| channel.mechanisms())
    }

    pub(in crate::api) fn begin(&self, name: &str, is_bare: bool) -> Result<(), ErrorCode> {
        let now = Now::read().moment;
        match self.stage.get() {
            Stage::AwaitsHandshake => {}
            Stage::Open { until: Some(_) } if !is_bare && self.next_renewal.get() <= now => {
                self.next_renewal.set(now + RENEWAL_INTERVAL);
            }
            Stage::Open { .. } => return Err(ErrorCode::IllegalSaslState),
            Stage::Exchanging { .. } | Stage::Refused => {
                self.refuse(&"it began a login in the middle of another");
                return Err(ErrorCode::IllegalSaslState);
            }
        }
        let mut offered = self.mechanisms().filter(|it| self.mechanism.get().is_none_or(|first| first == *it));
        let Some(mechanism) = offered.find(|mechanism| mechanism.name() == name) else {
            self.refuse(&format_args!(
                "the mechanism {:?} is not offered to it",
                &name[..name.floor_char_boundary(50)]
            ));
            return Err(ErrorCode::UnsupportedSaslMechanism);
        };
        self.exchange.set(Some(Exchange::begin(mechanism)));
        self.stage.set(Stage::Exchanging { is_bare });
        Ok(())
    }

    pub(in crate::api) async fn step(&self, message: &[u8]) -> Result<Step, Hangup> {
        let (Some(channel), Some(exchange)) = (&self.channel, self.exchange.take()) else {
            if !self.is_open() {
                self.refuse(&"it sent SaslAuthenticate before SaslHandshake");
            }
            return Ok(Err(Refusal::new(
                ErrorCode::IllegalSaslState,
                "no login is under way; begin with SaslHandshake",
            )));
        };
        let (mechanism, credentials) = (exchange.mechanism, self.broker.credentials());
        let is_ready = matches!(credentials, Credentials::Stored(_));
        self.is_provisional.update(|before| before || (!is_ready && matches!(mechanism, Mechanism::Scram(_))));
        let step = match channel.step(exchange, message.to_vec(), credentials).await {
            Ok(Progress::Continues { reply, exchange }) => {
                self.exchange.set(Some(exchange));
                Ok((reply, None))
            }
            Ok(Progress::Admitted { reply, admission }) => {
                self.open(mechanism, &admission).map(|()| (reply, admission.lifetime))
            }
            Err(LoginFailure::Refused(cause)) => Err(cause),
            // A client tries again after a close, and gives up after a refusal.
            Err(LoginFailure::Unavailable) => return Err(Hangup::LoginRefused),
        };
        let Err(cause) = &step else { return Ok(Ok(step.unwrap_or_default())) };
        self.refuse(&format_args!("with {}, {cause}", mechanism.name()));
        executor::sleep(channel.failure_delay()).await;
        let message = format!("Authentication failed: invalid credentials with SASL mechanism {}", mechanism.name());
        Ok(Err(Refusal::new(ErrorCode::SaslAuthenticationFailed, message)))
    }

    fn open(&self, mechanism: Mechanism, admission: &Admission) -> Result<(), String> {
        let before = self.requester();
        if self.mechanism.replace(Some(mechanism)).is_some() && before.user() != admission.user {
            return Err(format!("the connection of {:?} logs in again as another user", before.principal()));
        }
        self.requester.replace(Rc::new(Requester::new(&admission.user, before.host)));
        self.stage.set(Stage::Open { until: admission.lifetime.map(|lifetime| Now::read().moment + lifetime) });
        Ok(())
    }

    fn refuse(&self, cause: &dyn Display) {
        self.stage.set(Stage::Refused);
        self.broker.report_refused_login(self.listener, self.requester().host, cause);
    }
}
