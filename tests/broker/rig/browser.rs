//! Requests to the HTTP listener, with a browser's cookie.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::{Value, json};

use super::{Broker, PATIENCE, wait_for};

#[derive(Clone)]
pub struct Browser {
    address: SocketAddr,
    pub cookie: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Broker {
    pub fn browser(&self) -> Browser {
        Browser { address: self.http_port.address, cookie: String::new() }
    }
}

impl Browser {
    /// `line` is the method and the path. `headers` take the place of those that the console's own page would send.
    pub fn send(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let (host, length) = (self.address.to_string(), body.len().to_string());
        let usual = [
            ("Host", &*host),
            ("Cookie", &self.cookie),
            ("Content-Type", "application/json"),
            ("Content-Length", &length),
        ];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let head: String = usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let mut stream = wait_for("the HTTP listener", || TcpStream::connect(self.address).ok());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("{line} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Reply { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head: head.into(), body: body.into() }
    }

    pub fn get(&self, route: &str) -> Reply {
        self.send(&format!("GET /console/api/{route}"), &[], "")
    }

    pub fn post(&self, route: &str, body: Value) -> Reply {
        self.send(&format!("POST /console/api/{route}"), &[], &body.to_string())
    }

    /// With no user, the secret is a token.
    pub fn log_in(&mut self, user: Option<&str>, secret: &str) -> Reply {
        let reply = self.post("login", json!({ "user": user, "secret": secret }));
        if let Some(cookie) = reply.head.lines().find_map(|line| line.strip_prefix("set-cookie: ")) {
            self.cookie = cookie.split(';').next().unwrap().into();
        }
        reply
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).unwrap()
    }
}
