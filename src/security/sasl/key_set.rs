//! An issuer's signing keys (a JWKS). A thread of their own keeps them current, so no login waits for the network.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::Duration;

use arc_swap::ArcSwap;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use serde_json::Value;

use super::issuer::Endpoint;
use crate::config::TokenCheck;

/// Tokens with unknown keys, and failures, make it fetch no more often than this.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
const FILE_INTERVAL: Duration = Duration::from_secs(1);
/// A token that names no key is tried against all, so their number has a bound.
const MAX_KEYS: usize = 100;

type Keys = Vec<(Option<String>, DecodingKey)>;

pub(super) struct KeySet {
    keys: Arc<ArcSwap<Keys>>,
    hurry: SyncSender<()>,
}

impl KeySet {
    pub fn open(settings: &TokenCheck) -> Result<Self, String> {
        let endpoint = Endpoint::new(&settings.keys_url, settings.trusted.as_ref())?;
        let keys = Arc::new(ArcSwap::from_pointee(fetch(&endpoint)?));
        let (hurry, hurried) = mpsc::sync_channel(1);
        let (shared, interval) = (Arc::clone(&keys), settings.refresh_interval);
        let refresh = move || keep_current(&endpoint, &shared, interval, &hurried);
        thread::Builder::new().name("jwks".into()).spawn(refresh).map_err(|error| error.to_string())?;
        Ok(Self { keys, hurry })
    }

    /// With none, the issuer may have a new key, and is asked soon.
    pub fn find(&self, id: Option<&str>) -> Vec<DecodingKey> {
        let keys = self.keys.load();
        let found = keys.iter().filter(|(own, _)| id.is_none() || own.as_deref() == id);
        let found: Vec<_> = found.map(|(_, key)| key.clone()).collect();
        if found.is_empty() {
            let _ = self.hurry.try_send(());
        }
        found
    }
}

fn keep_current(endpoint: &Endpoint, keys: &ArcSwap<Keys>, interval: Duration, hurried: &Receiver<()>) {
    let (pause, interval) = if endpoint.is_file() { (FILE_INTERVAL, FILE_INTERVAL) } else { (LEAST_PAUSE, interval) };
    let mut trouble = None;
    loop {
        thread::sleep(pause);
        let wait = if trouble.is_some() { Duration::ZERO } else { interval.saturating_sub(pause) };
        if hurried.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        let problem = fetch(endpoint).map(|fresh| keys.store(Arc::new(fresh))).err();
        if let Some(problem) = problem.as_ref().filter(|_| problem != trouble) {
            tracing::warn!("{problem}. The earlier keys stay in use");
        }
        trouble = problem;
    }
}

/// Keys of unknown kinds, for encryption, or that are shared secrets are passed over.
fn fetch(endpoint: &Endpoint) -> Result<Keys, String> {
    let blame = |cause: String| {
        format!(
            "cannot get the keys that sign tokens from {endpoint}: {cause}; check sasl.oauthbearer.jwks.endpoint.url"
        )
    };
    let set: Value =
        serde_json::from_str(&endpoint.get().map_err(blame)?).map_err(|_| blame("it is not JSON".into()))?;
    let usable = set["keys"].as_array().into_iter().flatten().filter_map(|key| {
        let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        (jwk.common.public_key_use != Some(PublicKeyUse::Encryption)).then_some((jwk.common.key_id, key))
    });
    let keys: Keys = usable.collect();
    match keys.len() {
        1..=MAX_KEYS => Ok(keys),
        count => Err(blame(format!("it lists {count} public signing keys, and must list from 1 to {MAX_KEYS}"))),
    }
}
