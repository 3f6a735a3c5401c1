//! `penstock topic alter`.

use serde::Serialize;

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::{escaped, maybe, sections, table, warn_of};
use super::{flags, growth_preview};
use crate::admin::configs::{self, ConfigEdit};
use crate::admin::insight::growth;
use crate::admin::topic_changes;
use crate::client::Client;

/// A change to one of these may delete records.
const CLEANUP_KEYS: [&str; 3] = ["cleanup.policy", "retention.bytes", "retention.ms"];

/// Change a topic's configs, or add partitions.
///
/// It asks first if the change may delete records, or moves keys to other partitions. With --partitions, it shows
/// which recent keys would move, and what the new shares would be.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true))]
pub struct Arguments {
    topic: String,
    /// Set a config. May be repeated.
    #[arg(short, long = "config", visible_alias = "set", value_name = "KEY=VALUE", value_parser = flags::pair, group = "change")]
    configs: Vec<(String, String)>,
    /// Put a config back to its default. May be repeated.
    #[arg(long, value_name = "KEY", group = "change")]
    unset: Vec<String>,
    /// How many it is to have in all. They cannot be taken away again.
    #[arg(short, long, value_name = "COUNT", group = "change", value_parser = clap::value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Serialize)]
struct Change {
    /// A config's, or `partitions`.
    name: String,
    from: Option<String>,
    /// `None` is the default.
    to: Option<String>,
}

impl Change {
    fn needs_consent(&self) -> bool {
        let limit = |text: &Option<String>| {
            text.as_ref()?.trim().parse::<i64>().ok().map(|it| u64::try_from(it).unwrap_or(u64::MAX))
        };
        let keeps_more = limit(&self.from).zip(limit(&self.to)).is_some_and(|(from, to)| to >= from);
        self.name == "partitions" || (CLEANUP_KEYS.contains(&self.name.as_str()) && self.from != self.to && !keeps_more)
    }
}

pub fn run(arguments: &Arguments) -> Outcome {
    let Arguments { topic, consent, connection, .. } = arguments;
    let set =
        arguments.configs.iter().map(|(name, value)| ConfigEdit { name: name.clone(), value: Some(value.clone()) });
    let edits: Vec<_> =
        set.chain(arguments.unset.iter().map(|name| ConfigEdit { name: name.clone(), value: None })).collect();
    if arguments.partitions.is_some() && edits.iter().any(|edit| edit.name == growth::ORDER_KEY) {
        let key = growth::ORDER_KEY;
        return Err(
            format!("{key} decides whether the growth is allowed; change it first, in a command of its own").into()
        );
    }
    connection.run(async |client| {
        let changes = changes(client, arguments, &edits).await?;
        apply(client, arguments, &edits, true).await?;
        let rows = changes
            .iter()
            .map(|it| [it.name.clone(), maybe(it.from.as_ref()), it.to.clone().unwrap_or("(default)".into())]);
        let mut growth = None;
        if let Some(count) = arguments.partitions {
            let preview = growth.insert(growth::describe(client, topic, count as usize).await?);
            warn_of(&preview.gaps);
        }
        let preview = sections([table("SETTING FROM TO", rows), maybe(growth.as_ref().map(growth_preview::text))]);
        let mut deed = format!("alter topic {topic}");
        if arguments.partitions.is_some() {
            deed += ", and send some keys to other partitions from now on";
        } else if changes.iter().any(Change::needs_consent) {
            deed += ", which may delete records";
        }
        let is_asked = consent.dry_run || changes.iter().any(Change::needs_consent);
        let mut text = if is_asked { String::new() } else { format!("{preview}\n\n") };
        if !is_asked || consent.is_given(connection, &preview, &deed)? {
            apply(client, arguments, &edits, false).await?;
            text += &format!("Altered topic {}.", escaped(topic));
        }
        connection.show(
            &serde_json::json!({ "dry_run": consent.dry_run, "topic": topic, "changes": changes, "growth": growth }),
            || text,
        )
    })
}

async fn changes(client: &Client, arguments: &Arguments, edits: &[ConfigEdit]) -> Outcome<Vec<Change>> {
    let count = client.topic(&arguments.topic).await?.partitions.len();
    let current = if edits.is_empty() { Vec::new() } else { configs::of_topic(client, &arguments.topic).await? };
    let edited = edits.iter().map(|edit| Change {
        name: edit.name.clone(),
        from: current.iter().find(|config| config.name == edit.name).and_then(|config| config.value.clone()),
        to: edit.value.clone(),
    });
    let grown = arguments.partitions.map(|to| Change {
        name: "partitions".into(),
        from: Some(count.to_string()),
        to: Some(to.to_string()),
    });
    Ok(edited.chain(grown).collect())
}

async fn apply(client: &Client, arguments: &Arguments, edits: &[ConfigEdit], validate_only: bool) -> Outcome {
    if !edits.is_empty() {
        configs::edit_topic(client, &arguments.topic, edits, validate_only).await?;
    }
    if let Some(count) = arguments.partitions {
        topic_changes::grow(client, &arguments.topic, count, validate_only).await?;
    }
    Ok(())
}
