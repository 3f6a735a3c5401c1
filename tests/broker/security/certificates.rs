//! Certificates and stores, made with the tools that operators use.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::rig::Broker;

pub const STORE_PASSWORD: &str = "störe-hunter2";
pub const FOR_LOOPBACK: &str = "subjectAltName=IP:127.0.0.1";

/// A folder with an authority, `ca`. Each identity in it is `NAME.key` and `NAME.crt`.
pub struct Certificates(TempDir);

impl Certificates {
    pub fn new() -> Self {
        let this = Self(TempDir::new().unwrap());
        this.sign_itself("ca", "/CN=ca", "basicConstraints=critical,CA:TRUE");
        this
    }

    pub fn path(&self, file: &str) -> String {
        self.0.path().join(file).display().to_string()
    }

    pub fn text(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    pub fn write(&self, file: &str, text: impl AsRef<[u8]>) -> String {
        // In one step, since a node that is starting may be reading it.
        fs::write(self.path("next"), text).unwrap();
        fs::rename(self.path("next"), self.path(file)).unwrap();
        self.path(file)
    }

    /// No word of the line has a space in it.
    pub fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        let output = command.args(words).current_dir(self.0.path()).env("LC_ALL", "C.UTF-8").output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    pub fn sign_itself(&self, name: &str, subject: &str, extension: &str) {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key");
        self.run(&format!("openssl req -x509 {key} -subj {subject} -addext {extension} -days 2 -out {name}.crt"));
    }

    /// With no extension, OpenSSL 3.0 makes a certificate of version 1.
    pub fn issue_by(&self, issuer: &str, name: &str, subject: &str, extension: &str, days: i32) {
        self.run(&format!("openssl req -newkey rsa:2048 -nodes -keyout {name}.key -subj {subject} -out {name}.csr"));
        let extensions =
            if extension.is_empty() { String::new() } else { format!("-extfile {}", self.write("ext", extension)) };
        let by = format!("-CA {issuer}.crt -CAkey {issuer}.key");
        self.run(&format!("openssl x509 -req -in {name}.csr {by} -days {days} {extensions} -out {name}.crt"));
    }

    pub fn issue(&self, name: &str) {
        self.issue_by("ca", name, &format!("/OU=staff/CN={name}"), FOR_LOOPBACK, 2);
    }

    /// The key and the certificate in one file.
    pub fn pem(&self, name: &str) -> String {
        self.write(&format!("{name}.pem"), self.text(&format!("{name}.key")) + &self.text(&format!("{name}.crt")))
    }

    pub fn pkcs12(&self, name: &str) -> String {
        let inputs = format!("-in {name}.crt -inkey {name}.key -certfile ca.crt");
        self.run(&format!("openssl pkcs12 -export {inputs} -passout pass:{STORE_PASSWORD} -out {name}.p12"));
        self.path(&format!("{name}.p12"))
    }

    /// Has the broker show this identity, and trust the authority.
    pub fn install(&self, name: &str, broker: &mut Broker) {
        broker.set("ssl.keystore.type", "PEM").set("ssl.keystore.location", self.pem(name));
        broker.set("ssl.truststore.type", "PEM").set("ssl.truststore.location", self.path("ca.crt"));
    }

    /// kcat's settings for TLS, with a certificate of its own if one is named.
    pub fn for_kcat(&self, protocol: &str, name: Option<&str>) -> Vec<String> {
        let own = name.into_iter().flat_map(|name| {
            [("key", "key"), ("certificate", "crt")]
                .map(|(key, end)| format!("ssl.{key}.location={}", self.path(&format!("{name}.{end}"))))
        });
        [format!("security.protocol={protocol}"), format!("ssl.ca.location={}", self.path("ca.crt"))]
            .into_iter()
            .chain(own)
            .collect()
    }
}
