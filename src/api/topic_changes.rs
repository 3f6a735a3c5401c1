//! The course that every change to a list of topics takes: screened here, decided by the controller, then awaited.

use std::time::Duration;

use kacrab_protocol::KafkaString;

use super::Context;
use crate::cluster::{Image, OFFSETS_TOPIC};
use crate::controller::{Controller, CreatedTopic, Decision, REQUEST_MAX_PARTITIONS};
use crate::wire::{ErrorCode, Refusal, TopicId};

/// For a request that has no timeout of its own.
const LEADERS_DEFAULT_WAIT: Duration = Duration::from_secs(5);
const LEADERS_MAX_WAIT: Duration = Duration::from_secs(30);

/// A message may quote a client's text, and older versions hold only 32,767 bytes in a string.
const MESSAGE_MAX_BYTES: usize = 2000;

/// Puts the changes that passed screening to the controller. Gives one result for each of `screened`, in order.
pub async fn decide<C: Send + 'static, T: Clone + Send + 'static>(
    context: &Context,
    screened: impl IntoIterator<Item = Result<C, Refusal>>,
    decide: impl FnOnce(&mut Controller, Vec<C>) -> Decision<Vec<Result<T, Refusal>>> + Send + 'static,
) -> Vec<Result<T, Refusal>> {
    let mut changes = Vec::new();
    let screened: Vec<_> = screened.into_iter().map(|change| change.map(|change| changes.push(change))).collect();
    let count = changes.len();
    let decided = match count {
        0 => Ok(Vec::new()),
        _ => context.ask_controller(move |controller| decide(controller, changes)).await,
    };
    let mut decided = decided.unwrap_or_else(|code| vec![Err(undecided(code)); count]).into_iter();
    let mut next = || decided.next().expect("the controller answers each change");
    screened.into_iter().map(|screened| screened.and_then(|()| next())).collect()
}

/// Waits, so that a client can write as soon as it has its answer. The change stands even if the wait runs out.
pub async fn wait_until_led(context: &Context, topics: &[TopicId], timeout_ms: Option<i32>) {
    let timeout = match timeout_ms {
        Some(timeout_ms @ 1..) => Duration::from_millis(timeout_ms as u64).min(LEADERS_MAX_WAIT),
        _ => LEADERS_DEFAULT_WAIT,
    };
    let is_led_or_gone = |image: &Image, id| image.topic_by_id(id).is_none_or(|topic| image.is_fully_led(topic));
    context.wait_for_image(timeout, |image| topics.iter().all(|&id| is_led_or_gone(image, id))).await;
}

/// Creates topics on their first use, as many as one request may, and waits for their leaders.
///
/// Gives the first refusal, after logging it: most responses have no place for its cause.
pub async fn auto_create(context: &Context, names: &[&str]) -> Result<(), Refusal> {
    let config = context.config();
    let most = REQUEST_MAX_PARTITIONS.saturating_sub(config.groups.offsets_partitions as usize);
    let names = &names[..names.len().min((most / config.num_partitions as usize).max(1))];
    let create = |controller: &mut Controller, names: Vec<String>| {
        let topics = names.into_iter().map(|name| controller.default_topic(name)).collect();
        controller.create_topics(topics)
    };
    let results = decide(context, names.iter().map(|&name| Ok(name.to_owned())), create).await;

    // By name, since a topic that another client has just created needs the same wait.
    let image = context.image();
    let ids: Vec<_> = names.iter().filter_map(|name| Some(image.topic(name)?.id)).collect();
    wait_until_led(context, &ids, None).await;

    let mut outcome = Ok(());
    for (name, result) in names.iter().zip(results) {
        match result {
            Ok(created) => log_auto_creation(context, name, &created),
            Err(refusal) if refusal.code != ErrorCode::TopicAlreadyExists && outcome.is_ok() => {
                tracing::warn!("cannot create topic {name:?} on its first use: {refusal}");
                outcome = Err(refusal);
            }
            Err(_) => {}
        }
    }
    outcome
}

fn log_auto_creation(context: &Context, name: &str, created: &CreatedTopic) {
    tracing::info!("created topic {name:?} with {} partition(s) on its first use", created.partitions);
    let (wanted, got) = (context.config().groups.offsets_replication_factor, created.replication_factor);
    if name == OFFSETS_TOPIC && got < wanted {
        tracing::warn!(
            "topic {name:?} has replication factor {got}, not the {wanted} of \"offsets.topic.replication.factor\": \
             the cluster has only {got} broker(s)"
        );
    }
}

pub fn repeated() -> Refusal {
    Refusal::new(ErrorCode::InvalidRequest, "the request names this topic more than once; name it once")
}

fn undecided(code: ErrorCode) -> Refusal {
    Refusal::new(code, "the controller did not confirm the change; describe the topic to see whether it was made")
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
