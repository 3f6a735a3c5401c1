//! Whether the console needs a login, and the check of one. Both follow from the client listeners.

use std::time::Duration;

use crate::api::Broker;
use crate::config::{BrokerConfig, ChannelConfig, ClientAuth, Mechanism, Secret};
use crate::peer::relay::{Door, Outcome, RelayError, Visit};
use crate::runtime::executor;
use crate::security::LoginFailure;

pub(super) fn of(config: &BrokerConfig) -> Door {
    if !channels(config).any(|(_, channel)| channel.sasl.is_some() || needs_certificate(channel)) {
        return Door::Open;
    }
    Door::Locked {
        takes_passwords: ways_in(config).any(|(_, mechanism)| mechanism != Mechanism::Bearer),
        takes_tokens: ways_in(config).any(|(_, mechanism)| mechanism == Mechanism::Bearer),
    }
}

/// It passes if some client listener would take it.
pub(super) async fn log_in(
    broker: &Broker,
    config: &BrokerConfig,
    visit: &Visit,
    user: Option<&str>,
) -> Result<Outcome, RelayError> {
    let secret = Secret::new(String::from_utf8_lossy(&visit.payload));
    let (mut causes, mut delay) = (Vec::new(), Duration::ZERO);
    let fits = |mechanism: Mechanism| (mechanism == Mechanism::Bearer) == user.is_none();
    for (listener, mechanism) in ways_in(config).filter(|(_, mechanism)| fits(*mechanism)) {
        let Some(channel) = broker.channel(listener) else { continue };
        match channel.check(mechanism, user.unwrap_or_default(), &secret, broker.credentials()).await {
            Ok(admission) => {
                let lifetime_ms = admission.lifetime.map(|lifetime| lifetime.as_millis() as u64);
                return Ok(Outcome::Admitted { user: admission.user, lifetime_ms });
            }
            Err(LoginFailure::Refused(cause)) => causes.push((listener, mechanism, cause)),
            Err(LoginFailure::Unavailable) => return Err(RelayError::Busy),
        }
        delay = delay.max(channel.failure_delay());
    }
    for (listener, mechanism, cause) in causes {
        let cause = format_args!("through the console with {}, {cause}", mechanism.name());
        broker.report_refused_login(listener, visit.host, &cause);
    }
    executor::sleep(delay).await;
    Err(RelayError::WrongLogin)
}

/// With each listener's place among the configured ones.
fn channels(config: &BrokerConfig) -> impl Iterator<Item = (usize, &ChannelConfig)> {
    let for_clients = config.listeners.iter().enumerate().filter(|(_, listener)| !listener.is_controller);
    for_clients.filter_map(|(place, listener)| Some((place, config.security.channels.get(&listener.name)?)))
}

/// A password is not enough for a listener that also needs a certificate.
fn ways_in(config: &BrokerConfig) -> impl Iterator<Item = (usize, Mechanism)> {
    channels(config).filter(|(_, channel)| !needs_certificate(channel)).flat_map(|(place, channel)| {
        channel.sasl.iter().flat_map(|sasl| &sasl.offers).map(move |offer| (place, offer.mechanism))
    })
}

fn needs_certificate(channel: &ChannelConfig) -> bool {
    channel.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
}
