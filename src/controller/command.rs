//! What any node may ask of the active controller, as bytes that can cross the network.
//!
//! A command and its answer are each a numbered layout, under the same number.

use rkyv::{Archive, Deserialize, Serialize};

use super::{
    AddAcls, AlterCredentials, AlterQuotas, Controller, CreateTopics, CreatedTopic, Decision, GrowTopics,
    NewProducerId, Reassign, Reconfigure, Register, Relocate, RemoveAcls, RemoveTopics, RemovedTopic, ReplaceLost,
    SetBarriers, Unregister,
};
use crate::cluster::{Acl, Image, open, seal};
use crate::wire::{LeaderEpoch, NodeId, Offset, ProducerId, Refusal, TopicId};

pub trait Command: Send + 'static {
    type Answer: Send + 'static;

    fn encode(&self) -> Vec<u8>;

    fn decode_answer(bytes: &[u8]) -> Option<Self::Answer>;
}

/// One result for each item of a command, in order. They succeed or fail on their own, unless the command is too large.
pub type Verdicts<T> = Vec<Result<T, Refusal>>;

/// Changes nothing. Once it is answered, the asker's image shows all that was decided before it.
#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct CatchUp;

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub struct DescribeQuorum;

/// The metadata log as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct QuorumProgress {
    pub leader: NodeId,
    pub epoch: LeaderEpoch,
    pub high_watermark: Offset,
    pub read_up_to: Vec<(NodeId, Offset)>,
}

macro_rules! commands {
    (
        |$controller:ident, $view:ident, $quorum:ident|
        $($number:literal: $name:ident($command:pat) -> $answer:ty = $decision:expr;)*
    ) => {
        $(impl Command for $name {
            type Answer = $answer;

            fn encode(&self) -> Vec<u8> {
                seal($number, self)
            }

            fn decode_answer(bytes: &[u8]) -> Option<$answer> {
                open(bytes.strip_prefix(&[$number])?).ok()
            }
        })*

        fn dispatch(
            $controller: &mut Controller,
            bytes: &[u8],
            $view: &Image,
            $quorum: &QuorumProgress,
        ) -> Option<Decision<Vec<u8>>> {
            match bytes.split_first()? {
                $(($number, body) => {
                    let $command = open::<$name>(body).ok()?;
                    let Decision::<$answer> { records, reply } = $decision;
                    Some(Decision { records, reply: seal($number, &reply) })
                })*
                _ => None,
            }
        }
    };
}

commands! {
    |controller, view, quorum|
    1: Register(Register(node)) -> Result<(), Refusal> = controller.register(node, view);
    2: Unregister(Unregister(node)) -> Result<(), Refusal> = controller.unregister(node, view);
    3: CreateTopics(command) -> Verdicts<CreatedTopic> = controller.create_topics(command, view);
    4: GrowTopics(command) -> Verdicts<TopicId> = controller.grow_topics(&command, view);
    5: RemoveTopics(RemoveTopics(topics)) -> Verdicts<RemovedTopic> = controller.remove_topics(&topics);
    6: Reassign(command) -> Verdicts<()> = controller.reassign(&command, view);
    7: Reconfigure(command) -> Verdicts<()> = controller.reconfigure(&command);
    8: NewProducerId(_) -> ProducerId = controller.new_producer_id();
    9: DescribeQuorum(_) -> QuorumProgress = Decision::without_records(quorum.clone());
    10: CatchUp(_) -> () = Decision::without_records(());
    11: Relocate(command) -> Verdicts<()> = controller.relocate(&command, view);
    12: ReplaceLost(ReplaceLost(lost)) -> () = controller.replace_lost(&lost, view);
    13: AddAcls(AddAcls(acls)) -> Verdicts<()> = controller.add_acls(&acls);
    14: RemoveAcls(RemoveAcls(filters)) -> Verdicts<Vec<Acl>> = controller.remove_acls(&filters);
    15: AlterCredentials(AlterCredentials(changes)) -> Verdicts<()> = controller.alter_credentials(changes);
    16: AlterQuotas(command) -> Verdicts<()> = controller.alter_quotas(command);
    17: SetBarriers(SetBarriers(reported)) -> () = controller.set_barriers(reported);
}

impl Controller {
    /// `view` is the published image, for who is live. Bytes that are no command give an empty reply and no records.
    pub fn execute(&mut self, command: &[u8], view: &Image, quorum: &QuorumProgress) -> Decision<Vec<u8>> {
        dispatch(self, command, view, quorum).unwrap_or_else(|| Decision::without_records(Vec::new()))
    }
}
