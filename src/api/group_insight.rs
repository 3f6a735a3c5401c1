//! What DescribeGroups and OffsetCommit do for a request that has Penstock's tagged field.

use super::Context;
use super::routing::TopicKey;
use crate::cluster::Operation;
use crate::coordinator::Outcome;
use crate::coordinator::group::GroupId;
use crate::wire::ErrorCode;
use crate::wire::insight::{GroupInsight, GroupQuestion, Lift, Lifted};

/// The caller has checked that the group may be described.
pub(super) async fn describe(
    context: &Context,
    group_id: &str,
    question: GroupQuestion,
) -> Result<GroupInsight, ErrorCode> {
    let target = GroupId::from(group_id);
    let asking = context
        .ask_group(group_id, move |groups, now, reply| Outcome::answer(reply, groups.inspect(&target, question, now)));
    let (mut insight, access) = (asking.await?, context.access.quietly());
    let is_shown = |topic: &str| access.topic(Operation::Describe, topic).is_ok();
    insight.paces.retain(|(topic, _)| is_shown(topic));
    insight.gates.retain(|gate| is_shown(&gate.topic));
    for rebalance in &mut insight.history {
        rebalance.moves.retain(|moved| is_shown(&moved.topic));
    }
    Ok(insight)
}

/// It takes what committing an offset there takes.
pub(super) async fn lift(context: &Context, group_id: &str, Lift { topic, partitions }: Lift) -> Lifted {
    let lifting = async {
        context.access.group(Operation::Read, group_id)?;
        let (image, target) = (context.image(), GroupId::from(group_id));
        let id = TopicKey::Name(topic.as_str().into()).find_for(&image, &context.access, Operation::Read)?.id;
        context.ask_group(group_id, move |groups, _, reply| groups.lift(&target, id, partitions, reply)).await?
    };
    match lifting.await {
        Ok(partitions) => Lifted { error_code: ErrorCode::None.code(), partitions },
        Err(code) => Lifted { error_code: code.code(), partitions: Vec::new() },
    }
}
