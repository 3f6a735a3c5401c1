//! Showing, starting and following the moves of `cluster rebalance` and `cluster drain`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::connection::{Connection, Outcome};
use super::consent::Consent;
use super::output::{self, conclude, counted, listed, size, table};
use crate::admin::moves::{self, Plan};
use crate::client::{Client, Retry, TopicPartition};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const CARRIES_ON: &str = "the cluster carries on with the moves, and the same command follows them again";

#[derive(clap::Args)]
pub struct Moving {
    /// Start the moves, and leave the cluster to finish them.
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    pub connection: Connection,
}

impl Moving {
    /// Whether it saw the moves to their end.
    pub async fn carry_out(&self, client: &Client, plan: &Plan) -> Outcome<bool> {
        output::warn_of(&plan.gaps);
        let copied = plan.moves.iter().map(|it| it.copy_bytes).sum::<Option<u64>>();
        let copying = copied.map(|bytes| format!(", copying {}", size(Some(bytes)))).unwrap_or_default();
        let deed = format!("move {}{copying}", counted(plan.moves.len(), "partition"));
        if !plan.moves.is_empty() && self.consent.is_given(&self.connection, &preview(plan), &deed)? {
            let outcomes = moves::start(client, &plan.moves).await?.into_iter();
            conclude(outcomes.filter_map(|(key, outcome)| Some(format!("cannot move {key}: {}", outcome.err()?))))?;
        }
        if self.consent.dry_run || self.no_wait {
            return Ok(false);
        }
        follow(client, plan.moves.iter().map(|it| &it.partition).chain(&plan.under_way).collect()).await?;
        Ok(true)
    }

    /// `done` is for a plan that was seen to its end.
    pub fn report(&self, plan: &Plan, done: Option<String>) -> Outcome {
        let Plan { moves, under_way, stuck, .. } = plan;
        let json = serde_json::json!({
            "dry_run": self.consent.dry_run, "is_done": done.is_some(), "moves": moves, "under_way": under_way, "stuck": stuck,
        });
        let unfinished = || match moves.len() + under_way.len() {
            0 if stuck.is_empty() => "There is no move to make.".into(),
            count @ 1.. if self.no_wait && !self.consent.dry_run => {
                format!("Moving {}; `penstock cluster status` shows how many are left.", counted(count, "partition"))
            }
            _ => String::new(),
        };
        self.connection.show(&json, || done.unwrap_or_else(unfinished))
    }
}

fn preview(plan: &Plan) -> String {
    let rows = plan.moves.iter().map(|it| {
        [
            it.partition.topic.clone(),
            it.partition.partition.to_string(),
            listed(&it.from),
            listed(&it.to),
            size(it.copy_bytes),
        ]
    });
    table("TOPIC PARTITION FROM TO COPIES", rows)
}

/// A copy may take hours, so it gives up only on a move that cannot go on.
async fn follow(client: &Client, awaited: BTreeSet<&TopicPartition>) -> Outcome {
    let bar = output::progress(awaited.len() as u64, "{spinner} Moved {pos} of {len} partitions {wide_bar} {elapsed}")?;
    let (mut pause, mut retry) = (FIRST_PAUSE, client.retry());
    while bar.position() < awaited.len() as u64 {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
        match count_left(client, &awaited).await {
            Ok(left) => {
                let done = (awaited.len() - left) as u64;
                if bar.is_hidden() && left > 0 && done != bar.position() {
                    output::warn(format!("moved {done} of {} partitions", awaited.len()));
                }
                bar.set_position(done);
                retry = client.retry();
            }
            Err(error) if Retry::may_pass(&error) && retry.pause().await => {}
            Err(error) => return Err(format!("{error}; {CARRIES_ON}").into()),
        }
    }
    Ok(())
}

async fn count_left(client: &Client, awaited: &BTreeSet<&TopicPartition>) -> crate::client::Result<usize> {
    let mut left = moves::in_progress(client).await?;
    left.retain(|key, _| awaited.contains(key));
    moves::check_can_finish(client, &left).await.map(|()| left.len())
}
