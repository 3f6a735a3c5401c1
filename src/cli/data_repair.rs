//! `penstock data repair`.

use std::error::Error;
use std::io::{self, Write};

use super::data_verify::describe;
use super::settings::Settings;
use crate::runtime::clock::Now;
use crate::server;
use crate::shard::Inspection;
use crate::storage::Remedy;

/// Drop what is damaged from this stopped node's partitions that have no other replica, so that the rest is served.
///
/// It lists what it would drop, and changes nothing without --yes.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// Also drop damaged batches of this partition, if all its other replicas are damaged too. May be repeated.
    #[arg(long = "partition", value_name = "TOPIC-NUMBER")]
    partitions: Vec<String>,
    /// Go ahead.
    #[arg(long)]
    yes: bool,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let (_locks, mut disk, folders) = server::open_stopped(&arguments.settings.load()?.config)?;
    let inspection = Inspection::new(&mut disk, &folders, &arguments.partitions)?;
    let is_damaged = |name: &&String| inspection.findings().any(|finding| finding.partition.as_ref() == Some(name));
    if let Some(name) = arguments.partitions.iter().find(|name| !is_damaged(name)) {
        return Err(format!("this node has no damaged replica of {name:?}; name a partition as TOPIC-NUMBER").into());
    }
    let mut out = io::stdout().lock();
    describe(&inspection, &mut out)?;
    if inspection.cuts_metadata() {
        writeln!(out, "The metadata log is among them: the latest changes to topics and configs may be undone.")?;
    }
    if !arguments.partitions.is_empty() {
        writeln!(
            out,
            "Other nodes were not checked. Verify each first, and repair only the one that loses least: \
             a sound replica would go on serving what this one drops."
        )?;
    }
    if !inspection.has_remedy() {
        if inspection.findings().any(|finding| finding.remedy == Remedy::None) {
            return Err("a repair cannot mend this damage; restore the data folder from a copy".into());
        }
        writeln!(out, "There is nothing for a repair to do.")?;
    } else if arguments.yes {
        inspection.repair(&mut disk, &mut server::random()?, Now::read())?;
        writeln!(out, "Done. Start the node.")?;
    } else {
        writeln!(out, "Nothing was changed. To drop these records for good, run this again with --yes.")?;
    }
    Ok(())
}
