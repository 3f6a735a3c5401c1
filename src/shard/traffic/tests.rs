use super::*;
use crate::wire::BatchBuilder;

const REPLICA: ReplicaId = ReplicaId(1);

fn batch<K: AsRef<[u8]>>(keys: impl IntoIterator<Item = Option<K>>) -> ValidBatch {
    let mut builder = BatchBuilder::new(0);
    keys.into_iter().for_each(|key| builder.push(key.as_ref().map(K::as_ref), Some(b"value")));
    builder.finish().unwrap()
}

fn at(millis: u64) -> Moment {
    Moment::default() + Duration::from_millis(millis)
}

fn heaviest(traffic: &Traffic, replica: ReplicaId) -> (String, f64) {
    let key = traffic.keys(replica).heaviest.remove(0);
    (String::from_utf8(key.bytes).unwrap(), key.share)
}

#[test]
fn light_traffic_is_counted_exactly() {
    let mut traffic = Traffic::default();
    let long = "k".repeat(200);
    let keys = [(Some("hot"), 60), (Some(""), 10), (Some(&long), 20), (None, 10)];
    for (key, count) in keys {
        (0..count).for_each(|_| traffic.note(REPLICA, &batch([key]), at(0)));
    }
    let sample = traffic.keys(REPLICA);
    let shown: Vec<_> = sample.heaviest.iter().map(|key| (key.bytes.len(), key.is_cut, key.share)).collect();
    assert_eq!((shown, sample.unkeyed_share), (vec![(3, false, 0.6), (128, true, 0.2), (0, false, 0.1)], 0.1));
}

#[test]
fn hot_key_is_found_among_many_in_each_of_partitions_that_take_turns() {
    let (mut traffic, mut random) = (Traffic::default(), fastrand::Rng::with_seed(1));
    let others: Vec<_> = (0..5000).map(|number| batch([Some(format!("other-{number}"))])).collect();
    let hot = batch([Some("hot")]);
    for number in 0..600_000 {
        let batch = if random.u8(..10) < 3 { &hot } else { &others[random.usize(..others.len())] };
        traffic.note(ReplicaId(number % 4), batch, at(number / 100));
    }
    for replica in (0..4).map(ReplicaId) {
        let (key, share) = heaviest(&traffic, replica);
        assert!(key == "hot" && (0.27..0.33).contains(&share), "{key} has {share}");
        assert!(traffic.keys(replica).heaviest[1].share < 0.01);
    }
}

#[test]
fn heavy_load_is_read_only_within_the_budget() {
    let (mut sampler, header) = (Sampler::default(), *batch([Some("key")]).header());
    let taken: Vec<_> = (0..3_000_000).filter_map(|number| sampler.take(&header, at(number / 1000))).collect();
    assert!(taken.len() < 50_000, "{} batches were read", taken.len());
    assert!((2_900_000.0..3_100_000.0).contains(&taken.iter().sum::<f64>()));
}

#[test]
fn old_traffic_fades_and_is_then_forgotten() {
    let mut traffic = Traffic::default();
    for second in 0..600 {
        let key = if second < 400 { "old" } else { "new" };
        traffic.note(REPLICA, &batch([Some(key); 10]), at(1000 * second));
    }
    assert!((9.8..10.2).contains(&traffic.rates(REPLICA, at(599_500)).records));
    assert!(matches!(heaviest(&traffic, REPLICA), (key, 0.95..) if key == "new"));
    traffic.advance(at(1_200_000));
    assert_eq!((traffic.rates(REPLICA, at(1_200_000)), traffic.poll_timeout()), (Rates::default(), None));
}

#[test]
fn busy_partition_gets_a_sketch_when_all_were_taken() {
    let mut traffic = Traffic::default();
    (1..=2000).for_each(|number| traffic.note(ReplicaId(number), &batch([Some("rare")]), at(0)));
    assert_eq!(traffic.sketched().count(), MAX_SKETCHES);
    for second in [10, 20] {
        traffic.advance(at(1000 * second));
        traffic.note(ReplicaId(0), &batch([Some("hot"); 100]), at(1000 * second));
        (1..=2000).for_each(|number| traffic.note(ReplicaId(number), &batch([Some("rare")]), at(1000 * second)));
    }
    traffic.advance(at(30_000));
    assert_eq!(heaviest(&traffic, ReplicaId(0)), ("hot".into(), 1.0));
}
