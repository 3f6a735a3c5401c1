//! `penstock cluster recover`.

use std::error::Error;
use std::io::{self, Write};

use super::settings::Settings;
use crate::runtime::clock::Now;
use crate::server;
use crate::shard::{Choice, Rescue, Survivor};
use crate::wire::NodeId;

/// Make this stopped node the only survivor of partitions that have lost their majority for good.
///
/// It lists what may be lost, and changes nothing without --yes. The metadata log counts as the partition
/// __cluster_metadata-0.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true).multiple(true))]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// Every partition here whose replicas on the other nodes are no majority. Witnesses do not count.
    #[arg(long, value_name = "ID,...", value_delimiter = ',', group = "choice")]
    lost_nodes: Vec<i32>,
    /// This partition, whatever its state. May be repeated.
    #[arg(long = "partition", value_name = "TOPIC-NUMBER", group = "choice")]
    partitions: Vec<String>,
    /// Go ahead.
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let config = arguments.settings.load()?.config;
    let choice = Choice {
        lost_nodes: arguments.lost_nodes.iter().copied().map(NodeId).collect(),
        folders: arguments.partitions.clone(),
    };
    if choice.lost_nodes.contains(&config.node_id) {
        return Err(format!("node {} is this one; run the command on a node that survived", config.node_id).into());
    }
    let (_locks, mut disk, folders) = server::open_stopped(&config)?;
    let rescue = Rescue::plan(&mut disk, &folders, &choice, Now::read())?;
    let survivors: Vec<_> = rescue.survivors().collect();
    if let Some(missing) = choice.folders.iter().find(|name| survivors.iter().all(|survivor| survivor.folder != **name))
    {
        return Err(format!(
            "this node holds no data of partition {missing:?}; name it as TOPIC-NUMBER, on a node that has a replica"
        )
        .into());
    }
    if survivors.is_empty() {
        return Err("every partition here has a majority without those nodes; there is nothing to recover".into());
    }
    let mut out = io::stdout().lock();
    describe(&survivors, &mut out)?;
    if !arguments.yes {
        writeln!(out, "Nothing was changed. If the other replicas are gone for good, run this again with --yes.")?;
        return Ok(());
    }
    rescue.carry_out(&mut disk, &folders, Now::read())?;
    writeln!(out, "Done. Start this node; the other replicas are filled again from it.")?;
    Ok(())
}

fn describe(survivors: &[&Survivor], out: &mut impl Write) -> io::Result<()> {
    let width = survivors.iter().map(|survivor| survivor.folder.len()).fold("PARTITION".len(), usize::max);
    writeln!(out, "{:width$}  {:>12}  {:>10}  REPLICAS TO DISCARD, BY NODE", "PARTITION", "END OFFSET", "LAST EPOCH")?;
    for Survivor { folder, end_offset, last_term, others, .. } in survivors {
        let others: Vec<_> = others.iter().map(NodeId::to_string).collect();
        writeln!(
            out,
            "{folder:width$}  {:>12}  {:>10}  {}",
            end_offset.0,
            last_term.0,
            if others.is_empty() { "all".into() } else { others.join(",") }
        )?;
    }
    writeln!(out)?;
    writeln!(
        out,
        "Records from the end offset on will be LOST, even if they were acknowledged, and their offsets used again."
    )?;
    writeln!(out, "Every other replica of these partitions will be DELETED when its node is next up.")?;
    writeln!(
        out,
        "If several nodes survived, choose for each partition the one with the highest epoch, then the highest offset."
    )?;
    if survivors.iter().any(|survivor| survivor.is_metadata) {
        writeln!(
            out,
            "The metadata log is among them: the latest changes to topics and configs may be undone, and every"
        )?;
        writeln!(out, "other node that is running will stop, and must be started again.")?;
    }
    Ok(())
}
