//! The books on who holds which partition.

use anyhow::{Result, bail};

pub struct Owners {
    by_partition: Vec<Option<usize>>,
    by_member: Vec<Vec<usize>>,
}

impl Owners {
    pub fn new(members: usize, partitions: usize) -> Self {
        Self { by_partition: vec![None; partitions], by_member: vec![Vec::new(); members] }
    }

    pub fn partitions(&self) -> usize {
        self.by_partition.len()
    }

    /// Replaces what a member holds, and says whether that is a change. Fails if another still holds any of it.
    pub fn give(&mut self, member: usize, mut partitions: Vec<usize>) -> Result<bool> {
        partitions.sort_unstable();
        self.by_member[member].iter().for_each(|&partition| self.by_partition[partition] = None);
        for &partition in &partitions {
            if let Some(other) = self.by_partition[partition].replace(member) {
                bail!("it was given partition {partition}, which member {other} still holds");
            }
        }
        Ok(std::mem::replace(&mut self.by_member[member], partitions) != self.by_member[member])
    }

    /// Whether every partition is held, and all members hold as many.
    pub fn is_even(&self) -> bool {
        self.by_member.iter().all(|held| held.len() * self.by_member.len() == self.partitions())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn partition_moves_only_once_it_is_given_up() {
        let mut owners = Owners::new(2, 2);
        owners.give(0, vec![0, 1]).unwrap();
        assert!(!owners.is_even());
        owners.give(0, vec![0]).unwrap();
        assert!(!owners.is_even());
        owners.give(1, vec![1]).unwrap();
        assert!(owners.is_even());
        assert!(owners.give(1, vec![0]).unwrap_err().to_string().contains("member 0 still holds"));
    }
}
