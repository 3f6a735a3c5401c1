//! Requests that must reach a leader, a coordinator or the controller. Each broker gets one, and all go at once.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use kacrab_protocol::generated::FindCoordinatorRequestData;

use super::error::unanswered;
use super::{Broker, Client, Node, PerPartition, Request, Result, Retry, TopicPartition, check, text};
use crate::wire::{ErrorCode, NodeId};

impl Client {
    /// `build` makes the request for one leader's partitions, and `read` takes its response apart. Those that fail in a
    /// way that may pass are sent again, to the leader of that time. Every partition has an outcome.
    pub async fn on_leaders<R: Request, T>(
        &self,
        partitions: impl IntoIterator<Item = TopicPartition>,
        build: impl Fn(&[TopicPartition]) -> R,
        read: impl Fn(R::Response) -> Vec<(TopicPartition, Result<T>)>,
    ) -> PerPartition<T> {
        let locate = async |keys: &[TopicPartition], is_retry: bool| {
            let unknown = keys.iter().filter(|key| is_retry || !self.shared.leaders.borrow().contains_key(&key.topic));
            let topics: Vec<_> = unknown.map(|key| &key.topic).collect::<BTreeSet<_>>().into_iter().cloned().collect();
            let refused = if topics.is_empty() { BTreeMap::new() } else { self.metadata(Some(&topics)).await?.refused };
            Ok(keys.iter().map(|key| refused.get(&key.topic).cloned().map_or_else(|| self.leader(key), Err)).collect())
        };
        let call = async |node, keys: &[TopicPartition]| self.send(node, &build(keys)).await.map(&read);
        self.scatter(partitions, locate, call).await
    }

    /// The same for groups. `call` may send several requests to the coordinator, each by [`Self::send`].
    pub async fn on_coordinators<T>(
        &self,
        groups: impl IntoIterator<Item = String>,
        call: impl AsyncFn(Node, &[String]) -> Result<Vec<(String, Result<T>)>>,
    ) -> BTreeMap<String, Result<T>> {
        self.scatter(groups, async |groups: &[String], _| self.coordinators(groups).await, call).await
    }

    /// For one group, where `call` gives the outcome.
    pub async fn on_coordinator<T>(&self, group: &str, call: impl AsyncFn(Node) -> Result<T>) -> Result<T> {
        let call = async |node, _: &[String]| Ok(vec![(group.to_owned(), call(node).await)]);
        self.on_coordinators([group.to_owned()], call).await.remove(group).unwrap_or_else(|| Err(unanswered()))
    }

    /// Under KRaft any broker passes it on. With ZooKeeper one that is not the controller says so, in the field that
    /// `code` reads.
    pub async fn on_controller<R: Request>(
        &self,
        request: &R,
        code: impl Fn(&R::Response) -> Option<i16>,
    ) -> Result<R::Response> {
        let (mut retry, mut node) = (self.retry(), Node::Any);
        loop {
            let response = self.ask(node, request).await?;
            if code(&response) != Some(ErrorCode::NotController.code()) || !retry.pause().await {
                return Ok(response);
            }
            node = self.metadata(Some(&[])).await?.controller.map_or(Node::Any, Node::Broker);
        }
    }

    async fn coordinators(&self, groups: &[String]) -> Result<Vec<Result<NodeId>>> {
        let coordinator_keys = groups.iter().map(|group| text(group)).collect();
        let response =
            self.ask(Node::Any, &FindCoordinatorRequestData { coordinator_keys, ..Default::default() }).await?;
        let found: BTreeMap<_, _> = response.coordinators.iter().map(|it| (it.key.as_str(), it)).collect();
        let locate = |group: &String| {
            let found = found.get(group.as_str()).ok_or_else(unanswered)?;
            check(found.error_code, found.error_message.as_ref())?;
            self.shared.transport.learn(&Broker::at(found.node_id, &found.host, found.port));
            Ok(NodeId(found.node_id))
        };
        Ok(groups.iter().map(locate).collect())
    }

    async fn scatter<K: Ord + Clone, T>(
        &self,
        keys: impl IntoIterator<Item = K>,
        locate: impl AsyncFn(&[K], bool) -> Result<Vec<Result<NodeId>>>,
        call: impl AsyncFn(Node, &[K]) -> Result<Vec<(K, Result<T>)>>,
    ) -> BTreeMap<K, Result<T>> {
        let mut open: Vec<K> = keys.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
        let (mut outcomes, mut retry, mut is_retry) = (BTreeMap::new(), self.retry(), false);
        while !open.is_empty() && (!is_retry || retry.pause().await) {
            let places = locate(&open, is_retry).await.unwrap_or_else(|error| vec![Err(error); open.len()]);
            let mut shares = BTreeMap::<NodeId, Vec<K>>::new();
            for (key, place) in open.iter().cloned().zip(places) {
                match place {
                    Ok(node) => shares.entry(node).or_default().push(key),
                    Err(error) => drop(outcomes.insert(key, Err(error))),
                }
            }
            let answers = join_all(shares.iter().map(|(node, keys)| call(Node::Broker(*node), keys))).await;
            for (keys, answer) in shares.into_values().zip(answers) {
                let mut answer = answer.map(BTreeMap::from_iter);
                for key in keys {
                    let outcome = answer.as_mut().map_err(|error| error.clone());
                    let outcome = outcome.and_then(|all| all.remove(&key).unwrap_or_else(|| Err(unanswered())));
                    outcomes.insert(key, outcome);
                }
            }
            let is_awaited = |code| !self.is_brief || code != ErrorCode::LeaderNotAvailable;
            open.retain(|key| outcomes[key].as_ref().is_err_and(|it| Retry::may_pass(it) && is_awaited(it.code)));
            is_retry = true;
        }
        outcomes
    }
}
