//! `penstock data verify`.

use std::error::Error;
use std::io::{self, Write};

use super::settings::Settings;
use crate::server;
use crate::shard::Inspection;
use crate::storage::{Finding, Remedy};

/// Check every journal, segment and list of aborted transactions of this stopped node.
///
/// It changes nothing, and exits with 1 if it finds damage.
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    settings: Settings,
}

pub fn run(arguments: &Arguments) -> Result<(), Box<dyn Error>> {
    let (_locks, mut disk, folders) = server::open_stopped(&arguments.settings.load()?.config)?;
    let inspection = Inspection::new(&mut disk, &folders, &[])?;
    describe(&inspection, &mut io::stdout().lock())?;
    match inspection.findings().next() {
        None => Ok(()),
        Some(_) if inspection.has_remedy() => {
            Err("the data is damaged; restore it from a copy, or run \"penstock data repair\"".into())
        }
        Some(_) => Err("the data is damaged".into()),
    }
}

pub fn describe(inspection: &Inspection, out: &mut impl Write) -> io::Result<()> {
    let mut findings: Vec<_> = inspection.findings().collect();
    findings.sort_by_key(|finding| &finding.partition);
    for Finding { partition, what, remedy } in findings {
        writeln!(out, "{}: {what}", partition.as_deref().unwrap_or("journal"))?;
        match remedy {
            Remedy::Refill => writeln!(
                out,
                "  The running node refills it from a sound replica, once it meets the damage. If none is sound, see \
                 \"penstock data repair --help\"."
            ),
            Remedy::Drop(offsets) => {
                writeln!(out, "  A repair DROPS offsets {} to {}.", offsets.start, offsets.end.0 - 1)
            }
            Remedy::Cut(end, reached) if end < reached => writeln!(
                out,
                "  A repair DROPS offsets {end} to {} and any after them, and they are used again.",
                reached.0 - 1
            ),
            Remedy::Cut(end, _) => {
                writeln!(
                    out,
                    "  A repair keeps all below offset {end}. Any later ones are DROPPED, even if its segments hold them."
                )
            }
            Remedy::Salvage => Ok(()),
            Remedy::None => writeln!(out, "  A repair cannot mend this."),
        }?;
    }
    let ((log_count, size_bytes), count) = (inspection.checked(), inspection.findings().count());
    let verdict = if count == 0 { "no damage".into() } else { format!("{count} finding(s)") };
    writeln!(out, "Checked {log_count} replica(s) and {size_bytes} bytes of segments: {verdict}.")
}
