//! The course that every change to a list of topics takes: screened here, decided by the controller, then awaited.

use std::sync::LazyLock;
use std::time::Duration;

use kacrab_protocol::KafkaString;

use super::Context;
use crate::cluster::{Assignment, Image, Topic, key_prefix_of};
use crate::controller::{
    Command, CreateTopics, CreatedTopic, Layout, NewTopic, REQUEST_MAX_PARTITIONS, Verdicts, check_command_size,
};
use crate::peer::Complaints;
use crate::wire::{ErrorCode, Refusal, TopicId};

/// For a request that has no timeout of its own.
const LEADERS_DEFAULT_WAIT: Duration = Duration::from_secs(5);
const LEADERS_MAX_WAIT: Duration = Duration::from_secs(30);

/// A message may quote a client's text, and older versions hold only 32,767 bytes in a string.
const MESSAGE_MAX_BYTES: usize = 2000;

/// Puts the changes that passed screening to the controller. Gives one result for each of `screened`, in order.
pub async fn decide<I, T, C: Command<Answer = Verdicts<T>>>(
    context: &Context,
    screened: impl IntoIterator<Item = Result<I, Refusal>>,
    command: impl FnOnce(Vec<I>) -> C,
) -> Verdicts<T> {
    let mut changes = Vec::new();
    let screened: Vec<_> = screened.into_iter().map(|change| change.map(|change| changes.push(change))).collect();
    let decided = if changes.is_empty() { Ok(Vec::new()) } else { ask(context, command(changes)).await };
    let mut decided = decided.map(Vec::into_iter);
    let mut next = || match &mut decided {
        Ok(verdicts) => verdicts.next().unwrap_or_else(|| Err(undecided(ErrorCode::UnknownServerError))),
        Err(refusal) => Err(refusal.clone()),
    };
    screened.into_iter().map(|screened| screened.and_then(|()| next())).collect()
}

async fn ask<C: Command>(context: &Context, command: C) -> Result<C::Answer, Refusal> {
    check_command_size(&command)?;
    context.ask_controller(command).await.map_err(undecided)
}

/// Waits, so that a client can write as soon as it has its answer. The change stands even if the wait runs out.
pub async fn wait_until_led(context: &Context, topics: &[TopicId], timeout_ms: Option<i32>) {
    let timeout = match timeout_ms {
        Some(timeout_ms @ 1..) => Duration::from_millis(timeout_ms as u64).min(LEADERS_MAX_WAIT),
        _ => LEADERS_DEFAULT_WAIT,
    };
    let is_awaited = |image: &Image, id| image.topic_by_id(id).is_some_and(|topic| expects_a_leader(image, topic));
    context.wait_for_image(timeout, |image| !topics.iter().any(|&id| is_awaited(image, id))).await;
}

/// Whether a partition that has no leader could elect one.
fn expects_a_leader(image: &Image, topic: &Topic) -> bool {
    let has_majority = |assignment: &Assignment| {
        let members = || assignment.replicas().iter().copied().chain(assignment.witness());
        2 * members().filter(|member| image.is_live(member.node)).count() > members().count()
    };
    let mut leaderless = topic.partitions().filter(|(index, _)| image.live_leader(topic.id, *index).is_none());
    !image.is_fully_led(topic) && leaderless.any(|(_, assignment)| has_majority(assignment))
}

/// Creates topics on their first use, as many as one request may, and waits for their leaders.
///
/// Gives the first refusal, after logging it: most responses have no place for its cause.
pub async fn auto_create(context: &Context, names: &[&str]) -> Result<(), Refusal> {
    let config = context.config();
    let reserved = config.groups.offsets_partitions as usize + config.transactions.log_partitions as usize;
    let most = REQUEST_MAX_PARTITIONS.saturating_sub(reserved);
    let names = &names[..names.len().min((most / config.num_partitions as usize).max(1))];
    let topics = names.iter().map(|&name| Ok(NewTopic::on_first_use(config, name.to_owned())));
    let results = decide(context, topics, |topics| CreateTopics { topics, is_dry_run: false }).await;

    // By name, since a topic that another client has just created needs the same wait.
    let image = context.image();
    let ids: Vec<_> = names.iter().filter_map(|name| Some(image.topic(name)?.id)).collect();
    wait_until_led(context, &ids, None).await;

    let mut outcome = Ok(());
    for (name, result) in names.iter().zip(results) {
        match result {
            Ok(created) => log_auto_creation(context, name, &created),
            Err(refusal) if refusal.code != ErrorCode::TopicAlreadyExists && outcome.is_ok() => {
                static COMPLAINTS: LazyLock<Complaints> = LazyLock::new(Complaints::default);
                COMPLAINTS.warn(format!("cannot create topic {name:?} on its first use: {refusal}"));
                outcome = Err(refusal);
            }
            Err(_) => {}
        }
    }
    outcome
}

fn log_auto_creation(context: &Context, name: &str, created: &CreatedTopic) {
    tracing::info!("created topic {name:?} with {} partition(s) on its first use", created.partitions);
    let (layout, got) = (NewTopic::on_first_use(context.config(), name.into()).layout, created.replication_factor);
    if let Layout::Internal { replication_factor: wanted, .. } = layout
        && got < wanted
    {
        tracing::warn!(
            "topic {name:?} has replication factor {got}, not the {wanted} of \"{}.replication.factor\": \
             the cluster is one node",
            key_prefix_of(name)
        );
    }
}

pub fn repeated() -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, "the request names this topic more than once; name it once")
}

pub fn undecided(code: ErrorCode) -> Refusal {
    Refusal::new(code, "the controller did not confirm the change; look whether it was made before asking again")
}

/// For a request that changes nothing.
pub fn no_controller(code: ErrorCode) -> Refusal {
    Refusal::new(code, "no controller answered; check that a majority of the controllers is running")
}

/// A result's error code and error message.
pub fn error_fields<T>(result: &Result<T, Refusal>) -> (i16, Option<KafkaString>) {
    match result {
        Ok(_) => (ErrorCode::None.code(), None),
        Err(Refusal { code, message }) => {
            (code.code(), Some(message[..message.floor_char_boundary(MESSAGE_MAX_BYTES)].to_owned().into()))
        }
    }
}
