use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use super::teller::{PARTITIONS, TOPIC, Teller};
use crate::rig::{Broker, Cluster, PATIENCE, wait_until};

/// Runs transactions without a pause while `disturb` is at work, which is given a way to wait for a few more. Readers
/// must then find just those whose commit succeeded.
fn check_under(servers: &str, disturb: impl FnOnce(&dyn Fn())) {
    let (teller, ended) = (&Teller::new(servers, "teller", PATIENCE), &AtomicUsize::new(0));
    let committed = thread::scope(|scope| {
        let (going, is_going) = mpsc::channel::<()>();
        let running = scope.spawn(move || {
            let mut committed = Vec::new();
            for number in (0..).take_while(|_| is_going.try_recv() == Err(TryRecvError::Empty)) {
                teller.begin(&number.to_string());
                if number % 4 != 3 && teller.commit().is_ok() {
                    committed.push(number.to_string());
                } else {
                    teller.abort();
                }
                ended.fetch_add(1, Ordering::Relaxed);
            }
            committed
        });
        disturb(&|| {
            let goal = ended.load(Ordering::Relaxed) + 10;
            wait_until("more transactions", || ended.load(Ordering::Relaxed) >= goal);
        });
        drop(going);
        running.join().unwrap()
    });
    assert!(committed.len() >= 10, "only {committed:?} committed");
    assert_eq!(teller.audit(), committed);
}

#[test]
fn kills_during_commits_leave_each_transaction_whole() {
    let mut broker = Broker::running();
    broker.create_topic(TOPIC, PARTITIONS, &[]);
    check_under(&broker.port.address.to_string(), |await_progress| {
        for shards in [1, 3, 2, 2] {
            await_progress();
            broker.kill();
            broker.set("penstock.shards", shards).start();
        }
        await_progress();
    });
}

#[test]
fn killing_and_stopping_each_node_during_commits_leaves_each_transaction_whole() {
    let mut cluster = Cluster::of_three();
    cluster.create_topic(TOPIC, PARTITIONS, 3);
    check_under(&cluster.bootstrap_servers(), |await_progress| {
        let endings: [fn(&mut Broker); 2] = [Broker::kill, Broker::stop];
        for (end, victim) in endings.into_iter().flat_map(|end| [1, 2, 3].map(|victim| (end, victim))) {
            await_progress();
            end(cluster.node(victim));
            await_progress();
            cluster.node(victim).launch();
            cluster.settled(TOPIC);
        }
    });
}
