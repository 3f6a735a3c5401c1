//! What the first shard does for security: it stores the node's own SCRAM user, and watches the key stores.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::controller::{AlterCredentials, CredentialChange, CredentialEdit};
use crate::runtime::executor;
use crate::security::Security;
use crate::shard::LocalShard;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// There is no format step in which to add the first user. So a node stores the users that it logs in as, when it
/// first joins or when the cluster has none. Otherwise a user who was deleted would come back.
pub(super) async fn seed_credentials(local: &LocalShard, security: &Security, is_first_start: bool) {
    let image = local.published.image();
    if !is_first_start && image.credentials().len() > 0 {
        return;
    }
    let own = image.config().security.channels.keys().filter_map(|name| security.channel(name)?.own_credential());
    for (user, hash, credential) in
        own.filter(|(user, hash, _)| local.published.image().credential(user, *hash).is_none())
    {
        let change = CredentialChange { user: user.into(), hash, edit: CredentialEdit::Seed(credential.clone()) };
        let verdicts = loop {
            match local.ask_controller(AlterCredentials(vec![change.clone()])).await {
                Some(verdicts) => break verdicts,
                None => executor::sleep(RETRY_PAUSE).await,
            }
        };
        match verdicts.into_iter().find_map(Result::err) {
            None => tracing::info!("stored the SCRAM user {user:?} of this node's JAAS entry"),
            Some(refusal) => {
                tracing::error!("cannot store the SCRAM user {user:?} of this node's JAAS entry: {refusal}")
            }
        }
    }
}

pub(super) async fn watch_stores(local: Rc<LocalShard>, security: Arc<Security>) {
    while security.has_tls() {
        let seen = local.published.image();
        refresh_stores(&local, &security).await;
        executor::timeout(CHECK_INTERVAL, local.published.wait_until(|now| !std::ptr::eq(now.config(), seen.config())))
            .await;
    }
}

pub(super) async fn refresh_stores(local: &LocalShard, security: &Arc<Security>) {
    let (published, security) = (Arc::clone(&local.published), Arc::clone(security));
    let refresh = move || {
        security.refresh_stores(&published.image().config().security);
        Ok(())
    };
    drop(local.disk.workers.run(refresh).await);
}
