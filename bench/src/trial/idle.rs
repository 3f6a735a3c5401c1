//! The CPU that brokers use with no client.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::Trial;
use crate::broker::Target;
use crate::client::Cluster;
use crate::host::Usage;
use crate::interrupt::sleep;
use crate::report::rounded;

const WINDOW: Duration = Duration::from_secs(10);
/// Penstock moves a partition's last records to a segment about a minute after they came. Any calm before that is false.
const WINDOWS_MIN: usize = 9;
/// Two windows are level if they differ by no more than this share, plus a few clock ticks.
const LEVEL_SHARE: f64 = 0.1;
const LEVEL_SLACK_PERCENT: f64 = 0.5;

/// Each node's share of a core, and a caveat if that had not levelled off.
pub fn cpu_percent_at_rest(trial: &Trial, target: &Target) -> Result<(Vec<f64>, Option<String>)> {
    let caveat = settle(&target.pids, trial.settle_max)?;
    eprintln!("  measuring for {} s", trial.duration.as_secs());
    let percent = cpu_percent(&target.pids, trial.duration)?;
    // A node that had died would look very cheap.
    target.addresses.iter().try_for_each(|address| Cluster::connect(address)?.wait_for_brokers(target.pids.len()))?;
    Ok((percent, caveat))
}

/// Waits for the nodes' CPU use to level off. Returns a caveat if `longest` passed first.
fn settle(pids: &[u32], longest: Duration) -> Result<Option<String>> {
    let (began, mut windows) = (Instant::now(), Vec::new());
    while !has_settled(&windows) {
        if began.elapsed() + WINDOW > longest {
            sleep(longest.saturating_sub(began.elapsed()))?;
            return Ok(Some(format!("the nodes had not settled after {} s; see --settle-seconds", longest.as_secs())));
        }
        let percent = cpu_percent(pids, WINDOW)?.iter().sum();
        eprintln!("  settling, {} s: the nodes use {}% of a core", began.elapsed().as_secs(), rounded(percent));
        windows.push(percent);
    }
    Ok(None)
}

/// Whether the last window is level with the quietest before it. Below, use is still falling; above, work is going on.
fn has_settled(windows_percent: &[f64]) -> bool {
    let Some((last, earlier)) = windows_percent.split_last() else { return false };
    let quietest = earlier.iter().copied().fold(f64::INFINITY, f64::min);
    windows_percent.len() >= WINDOWS_MIN && (last - quietest).abs() <= quietest * LEVEL_SHARE + LEVEL_SLACK_PERCENT
}

/// Each process's share of a core over the coming `duration`.
fn cpu_percent(pids: &[u32], duration: Duration) -> Result<Vec<f64>> {
    let sample = || pids.iter().map(|&pid| Ok(Usage::of(pid)?.cpu)).collect::<Result<Vec<_>>>();
    let (began, before) = (Instant::now(), sample()?);
    sleep(duration)?;
    let (elapsed, after) = (began.elapsed(), sample()?);
    let percent = |(after, before): (Duration, _)| 100.0 * after.saturating_sub(before).div_duration_f64(elapsed);
    Ok(after.into_iter().zip(before).map(percent).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calm_in_the_first_minute_is_not_settled() {
        assert!(!has_settled(&[2.0; 6]));
        assert!(has_settled(&[2.0; 9]));
    }

    #[test]
    fn falling_use_is_not_settled() {
        assert!(!has_settled(&[90.0, 80.0, 70.0, 60.0, 50.0, 40.0, 30.0, 20.0, 10.0]));
        assert!(has_settled(&[90.0, 80.0, 70.0, 60.0, 50.0, 40.0, 30.0, 10.0, 10.5]));
    }

    #[test]
    fn steady_late_work_is_not_settled() {
        assert!(!has_settled(&[2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 40.0, 40.0, 40.0]));
    }
}
