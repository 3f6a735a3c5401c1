//! Plays both sides of a login, for a user who has handed over a password or a token.

use super::scram::Prover;
use super::{Admission, Credentials, Exchange, LoginFailure, Progress, Sasl, bearer, plain};
use crate::config::{Mechanism, Secret};

impl Sasl {
    /// It hashes the password.
    pub fn check(
        &self,
        mechanism: Mechanism,
        (user, secret): (&str, &Secret),
        known: &Credentials,
    ) -> Result<Admission, LoginFailure> {
        let (mut message, prover) = match mechanism {
            Mechanism::Plain => (plain::message(user, secret), None),
            Mechanism::Bearer => (bearer::message(secret.reveal()), None),
            Mechanism::Scram(hash) => {
                let prover = Prover::new(hash, user, secret).or(Err(LoginFailure::Unavailable))?;
                (prover.first_message(), Some(prover))
            }
        };
        let mut exchange = Exchange::begin(mechanism);
        loop {
            match self.step(exchange, message.as_bytes(), known)? {
                Progress::Admitted { admission, .. } => return Ok(admission),
                Progress::Continues { reply, exchange: next } => {
                    let proof = prover.as_ref().and_then(|prover| prover.prove(&String::from_utf8_lossy(&reply)));
                    (message, exchange) = (proof.unwrap_or_default().0, next);
                }
            }
        }
    }
}
