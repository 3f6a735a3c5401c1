//! Who has logged in. A session lives in this node's memory, so a restart ends it.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use crate::runtime::host;

const MAX_SESSIONS: usize = 1024;
/// So that one user cannot push out the others.
const MAX_PER_USER: usize = 16;
const LONGEST: Duration = Duration::from_secs(8 * 3600);

/// The oldest comes first, and gives way when there are too many.
#[derive(Default)]
pub struct Sessions(VecDeque<Session>);

struct Session {
    token: String,
    user: String,
    end: Instant,
}

impl Sessions {
    /// Returns its token. `lifetime` is what the listener would give a connection.
    pub fn open(&mut self, user: &str, lifetime: Option<Duration>, now: Instant) -> io::Result<String> {
        let token = BASE64_URL_SAFE_NO_PAD.encode(host::random::<32>()?);
        self.0.retain(|session| now < session.end);
        let own: Vec<_> = (0..self.0.len()).filter(|place| self.0[*place].user == user).collect();
        if own.len() >= MAX_PER_USER {
            self.0.remove(own[0]);
        } else if self.0.len() >= MAX_SESSIONS {
            self.0.pop_front();
        }
        let end = now + lifetime.map_or(LONGEST, |lifetime| lifetime.min(LONGEST));
        self.0.push_back(Session { token: token.clone(), user: user.into(), end });
        Ok(token)
    }

    pub fn user(&self, token: &str, now: Instant) -> Option<&str> {
        self.0.iter().find(|session| session.has(token) && now < session.end).map(|session| session.user.as_str())
    }

    pub fn close(&mut self, token: &str) {
        self.0.retain(|session| !session.has(token));
    }
}

impl Session {
    fn has(&self, token: &str) -> bool {
        verify_slices_are_equal(self.token.as_bytes(), token.as_bytes()).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn session_ends_with_its_login_or_after_the_longest_time() {
        let (mut sessions, now, minute) = (Sessions::default(), Instant::now(), Duration::from_secs(60));
        let brief = sessions.open("alice", Some(minute), now).unwrap();
        let long = sessions.open("bob", Some(2 * LONGEST), now).unwrap();
        assert_eq!([&brief, &long].map(|token| sessions.user(token, now)), [Some("alice"), Some("bob")]);
        assert_eq!([&brief, &long].map(|token| sessions.user(token, now + minute)), [None, Some("bob")]);
        assert_eq!(sessions.user(&long, now + LONGEST), None);
    }

    #[test]
    fn one_users_logins_push_out_only_her_own_and_all_together_are_bounded() {
        let (mut sessions, now) = (Sessions::default(), Instant::now());
        let [bob, alice] = ["bob", "alice"].map(|user| sessions.open(user, None, now).unwrap());
        (0..2 * MAX_SESSIONS).for_each(|_| drop(sessions.open("alice", None, now)));
        assert_eq!([&bob, &alice].map(|token| sessions.user(token, now)), [Some("bob"), None]);
        (0..2 * MAX_SESSIONS).for_each(|number| drop(sessions.open(&number.to_string(), None, now)));
        assert_eq!(sessions.0.len(), MAX_SESSIONS);
    }
}
