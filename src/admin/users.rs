//! SCRAM users. A password is salted here, and never sent.

use kacrab_protocol::generated::{
    AlterUserScramCredentialsRequestData, DescribeUserScramCredentialsRequestData, ScramCredentialDeletion,
    ScramCredentialUpsertion,
};
use serde::Serialize;

use crate::client::{Client, Error, Node, Result, about, check, text};
use crate::config::{Mechanism, Secret};
use crate::runtime::host;
use crate::security::salted;
use crate::wire::{ErrorCode, ScramHash};

/// A user has one for each mechanism.
#[derive(Clone, Debug, Serialize)]
pub struct UserCredential {
    pub name: String,
    pub mechanism: &'static str,
    pub iterations: i32,
    #[serde(skip)]
    pub hash: ScramHash,
}

impl UserCredential {
    pub fn new(name: &str, hash: ScramHash, iterations: i32) -> Self {
        Self { name: name.into(), mechanism: Mechanism::Scram(hash).name(), iterations, hash }
    }
}

pub async fn list(client: &Client) -> Result<Vec<UserCredential>> {
    let response =
        client.ask(Node::Any, &DescribeUserScramCredentialsRequestData { users: None, ..Default::default() }).await?;
    check(response.error_code, response.error_message.as_ref()).map_err(about("cannot list users"))?;
    let credentials = response.results.iter().flat_map(|user| {
        let known =
            user.credential_infos.iter().filter_map(|it| Some((ScramHash::from_wire(it.mechanism)?, it.iterations)));
        known.map(|(hash, iterations)| UserCredential::new(user.user.as_str(), hash, iterations))
    });
    let mut credentials: Vec<_> = credentials.collect();
    credentials.sort_by(|left, right| (&left.name, left.hash).cmp(&(&right.name, right.hash)));
    Ok(credentials)
}

/// Creates it, or replaces its password. It blocks while it hashes.
pub async fn set(client: &Client, credential: &UserCredential, password: &Secret) -> Result<()> {
    let UserCredential { name, hash, iterations, .. } = credential;
    let salt = host::random::<32>()
        .map_err(|cause| Error::new(ErrorCode::UnknownServerError, format!("cannot make a salt: {cause}")))?;
    let upsertion = ScramCredentialUpsertion {
        name: text(name),
        mechanism: *hash as i8,
        iterations: *iterations,
        salted_password: salted(*hash, password, &salt, iterations.unsigned_abs()).into(),
        salt: salt.to_vec().into(),
        ..Default::default()
    };
    let request = AlterUserScramCredentialsRequestData { upsertions: vec![upsertion], ..Default::default() };
    alter(client, &request).await.map_err(about(format!("cannot set the password of user {name:?}")))
}

/// One at a time, since a request may name a user only once.
pub async fn delete(client: &Client, credential: &UserCredential) -> Result<()> {
    let deletion = ScramCredentialDeletion {
        name: text(&credential.name),
        mechanism: credential.hash as i8,
        ..Default::default()
    };
    let request = AlterUserScramCredentialsRequestData { deletions: vec![deletion], ..Default::default() };
    alter(client, &request).await.map_err(about(format!("cannot delete user {:?}", credential.name)))
}

async fn alter(client: &Client, request: &AlterUserScramCredentialsRequestData) -> Result<()> {
    let response = client.on_controller(request, |it| Some(it.results.first()?.error_code)).await?;
    response.results.iter().try_for_each(|it| check(it.error_code, it.error_message.as_ref()))
}
