use std::collections::BTreeMap;
use std::time::Duration;

use super::rig::*;
use crate::runtime::reply::Answer;

/// Clients that act at random against one group.
struct Crowd {
    rig: Rig,
    clients: Vec<Client>,
    joins: Vec<(usize, Answer<JoinResult>)>,
    syncs: Vec<(usize, Option<Generation>, Answer<SyncResult>)>,
    committed: Vec<String>,
    /// Who was given each assignment in each generation since the last restart.
    owners: BTreeMap<(Option<Generation>, bytes::Bytes), usize>,
}

impl Crowd {
    fn fresh_client(index: usize) -> Client {
        let client = Client::new().speaking([&["a", "b"][..], &["b", "a"], &["b"]][index % 3]);
        if index < 2 { client.instance(&format!("pod-{index}")) } else { client }
    }

    fn act(&mut self, random: &mut fastrand::Rng) {
        let index = random.usize(..self.clients.len());
        let client = self.clients[index].clone();
        match random.u32(..40) {
            0..14 => self.joins.push((index, self.rig.send_join(&client))),
            14..26 => {
                let assigned: Vec<_> = self.clients.iter().filter(|one| one.generation.is_some()).cloned().collect();
                self.syncs.push((index, client.generation, self.rig.start_sync(&client, &assigned)));
            }
            26..32 => {
                let offset = random.i64(0..1000);
                if self.rig.commit_as(client.claim(), offset) == ErrorCode::None {
                    self.committed = vec![format!("t/0={offset}")];
                }
            }
            32..36 => self.rig.advance(Duration::from_millis(random.u64(..8000))),
            36 => _ = self.rig.leave(&client),
            37..39 => self.clients[index] = Self::fresh_client(index),
            _ => self.restart(),
        }
    }

    fn restart(&mut self) {
        let settled = self.rig.describe().filter(|group| group.state == State::Stable);
        self.rig.restart();
        assert!(settled.is_none() || self.rig.describe() == settled);
        self.joins.clear();
        self.syncs.clear();
        self.owners.clear();
    }

    fn read_syncs(&mut self) {
        self.syncs.retain_mut(|(index, generation, answer)| {
            let Some(result) = answer.try_recv().expect("a sync was dropped") else { return true };
            if let Some(synced) = result.ok().filter(|synced| !synced.assignment.is_empty()) {
                assert_eq!(self.owners.entry((*generation, synced.assignment)).or_insert(*index), index);
            }
            false
        });
    }

    fn read_joins(&mut self) {
        self.joins.retain_mut(|(index, answer)| {
            let Some(result) = answer.try_recv().expect("a join was dropped") else { return true };
            let client = &mut self.clients[*index];
            (client.request.member_id, client.generation) = match result {
                Ok(joined) => (Some(joined.member_id), Some(joined.generation)),
                Err(JoinRefusal::MemberIdRequired(id)) => (Some(id), None),
                Err(JoinRefusal::Code(ErrorCode::UnknownMemberId)) => (None, None),
                Err(JoinRefusal::Code(_)) => return false,
            };
            false
        });
    }
}

#[test]
fn random_clients_lose_no_commit_share_no_assignment_and_leave_no_timer() {
    let mut assignments_seen = 0;
    for seed in 0..100 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut crowd = Crowd {
            rig: Rig::with(|config| config.max_size = random.usize(2..6)),
            clients: (0..4).map(Crowd::fresh_client).collect(),
            joins: Vec::new(),
            syncs: Vec::new(),
            committed: Vec::new(),
            owners: BTreeMap::new(),
        };
        for _ in 0..300 {
            crowd.act(&mut random);
            crowd.read_joins();
            crowd.read_syncs();
            assert_eq!(crowd.rig.committed(), crowd.committed);
            assignments_seen += crowd.owners.len();
        }
        crowd.rig.advance(Duration::from_secs(3600));
        crowd.read_joins();
        crowd.read_syncs();
        assert!(crowd.joins.is_empty() && crowd.syncs.is_empty());
        assert!(crowd.rig.describe().is_none_or(|group| group.state == State::Empty));
        crowd.rig.advance(crowd.rig.config.offsets_retention);
        assert_eq!((crowd.rig.groups.poll_timeout(), crowd.rig.describe()), (None, None));
    }
    assert!(assignments_seen > 1000);
}
