use super::*;
use crate::wire::PartitionIndex;

fn topics(shapes: &[(usize, &[usize])]) -> Topics {
    let topic =
        |&(partition_count, classes): &(usize, &[usize])| SubscribedTopic { partition_count, classes: classes.into() };
    (1..).map(TopicId).zip(shapes.iter().map(topic)).collect()
}

/// Also checks that each partition goes to exactly one of its subscribers.
#[track_caller]
fn run(assignor: Assignor, topics: &Topics, classes: &[usize], previous: &[Partitions]) -> Vec<Partitions> {
    let none = Partitions::new();
    let candidate = |(index, &class)| Candidate { class, previous: previous.get::<usize>(index).unwrap_or(&none) };
    let targets =
        assign(assignor, topics, &Partitions::new(), &classes.iter().enumerate().map(candidate).collect::<Vec<_>>());
    for (target, class) in targets.iter().zip(classes) {
        assert!(target.iter().all(|(id, _)| topics[id].classes.contains(class)));
    }
    let mut given: Vec<_> = targets.iter().flatten().copied().collect();
    given.sort();
    let all =
        topics.iter().flat_map(|(id, topic)| (0..topic.partition_count).map(|at| (*id, PartitionIndex(at as i32))));
    assert_eq!(given, all.collect::<Vec<_>>());
    targets
}

fn shown(targets: &[Partitions]) -> Vec<String> {
    let show = |target: &Partitions| target.iter().map(|(id, index)| format!("{}/{index}", id.0)).collect::<Vec<_>>();
    targets.iter().map(|target| show(target).join(" ")).collect()
}

#[test]
fn range_cuts_each_topic_among_its_own_subscribers() {
    let topics = topics(&[(4, &[0, 1]), (4, &[0, 1]), (3, &[1]), (1, &[0, 1])]);
    assert_eq!(
        shown(&run(Assignor::Range, &topics, &[1, 0, 1], &[])),
        ["1/0 1/1 2/0 2/1 3/0 3/1 4/0", "1/2 2/2", "1/3 2/3 3/2"]
    );
}

#[test]
fn uniform_gives_a_newcomer_some_of_each_topic() {
    let topics = topics(&[(2, &[0]), (2, &[0])]);
    let alone = run(Assignor::Uniform, &topics, &[0], &[]);
    assert_eq!(shown(&run(Assignor::Uniform, &topics, &[0, 0], &alone)), ["1/0 2/0", "1/1 2/1"]);
}

#[test]
fn uniform_levels_members_that_subscribe_alike_with_the_fewest_moves() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut targets = Vec::new();
    for _ in 0..300 {
        let shapes: Vec<_> = (0..random.usize(1..4)).map(|_| (random.usize(1..20), &[0][..])).collect();
        let (topics, count) = (topics(&shapes), random.usize(1..12));
        random.shuffle(&mut targets);
        let next = run(Assignor::Uniform, &topics, &vec![0; count], &targets);
        let total: usize = shapes.iter().map(|(partitions, _)| partitions).sum();
        assert!(next.iter().all(|target| (total / count..=total.div_ceil(count)).contains(&target.len())));

        let exists =
            |(id, at): &&(TopicId, PartitionIndex)| topics.get(id).is_some_and(|it| it.partition_count > at.0 as usize);
        let had: Vec<_> = targets.iter().take(count).map(|target| target.iter().filter(exists).count()).collect();
        let above = had.iter().filter(|&&had| had > total / count).count().min(total % count);
        let most = had.iter().map(|&had| had.min(total / count)).sum::<usize>() + above;
        assert_eq!(next.iter().zip(&targets).map(|(next, last)| next.intersection(last).count()).sum::<usize>(), most);
        targets = next;
    }
}

#[test]
fn uniform_leaves_no_move_that_would_level_members_that_subscribe_differently() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut targets = Vec::new();
    for _ in 0..300 {
        let classes: Vec<_> = (0..random.usize(4..12)).map(|member| member % 4).collect();
        let audiences: Vec<Vec<_>> =
            (0..5).map(|topic| (0..4).filter(|&class| class == topic % 4 || random.bool()).collect()).collect();
        let topics = topics(&audiences.iter().map(|it| (random.usize(1..20), &it[..])).collect::<Vec<_>>());
        run(Assignor::Range, &topics, &classes, &targets);
        targets = run(Assignor::Uniform, &topics, &classes, &targets);
        for (target, (other, class)) in
            targets.iter().flat_map(|it| std::iter::repeat(it).zip(targets.iter().zip(&classes)))
        {
            assert!(
                target.len() <= other.len() + 1 || target.iter().all(|(id, _)| !topics[id].classes.contains(class))
            );
        }
        assert_eq!(run(Assignor::Uniform, &topics, &classes, &targets), targets);
    }
}
