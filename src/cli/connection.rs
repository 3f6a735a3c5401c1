//! The flags of every command that talks to a cluster.

use std::error::Error;
use std::path::PathBuf;

use serde::Serialize;

use super::output::{self, escaped};
use crate::client::{Client, Settings, Tcp};
use crate::config::ClientConfig;

const DEFAULT_SERVER: &str = "localhost:9092";

pub type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[derive(clap::Args)]
#[command(next_help_heading = "Connection and output")]
pub struct Connection {
    /// Brokers to ask first [default: the file's bootstrap.servers, or localhost:9092]
    #[arg(short, long, value_name = "HOST:PORT,...")]
    bootstrap_server: Option<String>,
    /// Kafka's properties file for a client, with the settings for TLS and SASL.
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// Print JSON.
    #[arg(long)]
    pub json: bool,
}

impl Connection {
    pub fn run(&self, work: impl AsyncFnOnce(&Client) -> Outcome) -> Outcome {
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let client = self.client()?;
            let outcome = runtime.block_on(work(&client));
            // A name lookup that was given up on must not hold up the exit.
            runtime.shutdown_background();
            outcome
        };
        // A message may repeat a broker's words.
        run().map_err(|error| escaped(&error.to_string()).into())
    }

    /// Prints `value` for a script, or `text` for a person.
    pub fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Outcome {
        output::print(&if self.json { output::json(value)? } else { text() })
    }

    fn client(&self) -> Outcome<Client> {
        let config = ClientConfig::load(self.command_config.as_deref(), std::env::vars_os())?;
        config.warnings.iter().for_each(output::warn);
        let servers = match self.bootstrap_server.as_deref() {
            None if !config.bootstrap.is_empty() => config.bootstrap.clone(),
            given => {
                let text = given.unwrap_or(DEFAULT_SERVER);
                let invalid =
                    || format!("--bootstrap-server {text:?}: not an address; write host:port, with commas between");
                ClientConfig::servers(text).ok_or_else(invalid)?
            }
        };
        let defaults = Settings::default();
        let request_timeout = config.request_timeout.unwrap_or(defaults.request_timeout);
        let settings = Settings {
            client_id: config.client_id.clone().unwrap_or(defaults.client_id),
            request_timeout: config.api_timeout.map_or(request_timeout, |limit| limit.min(request_timeout)),
            patience: config.api_timeout.unwrap_or(defaults.patience),
        };
        Ok(Client::new(Tcp::new(servers, &config)?, settings))
    }
}
