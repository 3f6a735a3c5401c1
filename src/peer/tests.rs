//! Transports of two shards each, on one executor, joined by loopback sockets.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::TcpListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::*;
use crate::cluster::FormatLevels;
use crate::config::{BrokerConfig, Endpoint, Voter};
use crate::runtime::executor;
use crate::runtime::mesh::{Mesh, ShardId};
use crate::runtime::socket::Socket;
use crate::runtime::workers::Workers;
use crate::wire::{DirectoryId, NodeId, Offset};

struct Node {
    id: NodeId,
    endpoint: Endpoint,
    is_refusing: Cell<bool>,
    control_links: Cell<usize>,
    received: RefCell<Vec<(ShardId, NodeId, PeerMessage)>>,
    transports: RefCell<Vec<Rc<Transport>>>,
}

impl Host for (Rc<Node>, ShardId) {
    fn deliver(&self, from: NodeId, messages: Vec<PeerMessage>) -> Pending<'_, ()> {
        self.0.received.borrow_mut().extend(messages.into_iter().map(|message| (self.1, from, message)));
        Box::pin(async {})
    }

    fn greeting(&self) -> Pending<'_, Option<Greeting>> {
        Box::pin(std::future::ready(Some(Greeting {
            node: self.0.id,
            directory: DirectoryId(1),
            incarnation: Incarnation(self.0.endpoint.port.into()),
            is_controller: true,
            cluster_id: None,
            founding_id: None,
            levels: FormatLevels::OURS,
        })))
    }

    fn check_greeting(&self, _: Greeting) -> Pending<'_, Result<(), String>> {
        Box::pin(async { if self.0.is_refusing.get() { Err("a stranger".into()) } else { Ok(()) } })
    }

    fn link_up(&self, _: Greeting) {
        self.0.control_links.update(|count| count + 1);
    }

    fn link_down(&self, _: &Greeting) {
        self.0.control_links.update(|count| count - 1);
    }

    fn holds(&self, _: NodeId, _: Incarnation) -> bool {
        true
    }
}

impl Node {
    /// It dials `voters`, each with the id that it expects there, and its own address.
    fn start(id: i32, voters: &[(Option<i32>, &Node)]) -> Rc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Endpoint { host: "localhost".into(), port: listener.local_addr().unwrap().port() };
        let mut config = BrokerConfig::from_pairs(&[("node.id", &id.to_string())]).unwrap();
        config.quorum =
            voters.iter().map(|(id, node)| Voter { id: id.map(NodeId), endpoint: node.endpoint.clone() }).collect();
        config.quorum.push(Voter { id: None, endpoint: endpoint.clone() });
        let (is_refusing, control_links, received, transports) = Default::default();
        let node = Rc::new(Self { id: NodeId(id), endpoint, is_refusing, control_links, received, transports });

        let (mesh, inboxes) = Mesh::new(2);
        let security = crate::security::Security::start(&config).unwrap();
        let network =
            Arc::new(Network::new((config.into(), security.into()), mesh, Workers::start().unwrap(), 1 << 30, 16));
        for (shard, errands) in ShardId::all(2).zip(inboxes) {
            let transport = Transport::new(shard, Arc::clone(&network), PeerMetrics::default());
            transport.start(Box::new((Rc::clone(&node), shard)), errands);
            node.transports.borrow_mut().push(transport);
        }
        executor::spawn(accept(listener, node.shard(1)));
        node.shard(0).dial_quorum();
        node
    }

    fn shard(&self, shard: usize) -> Rc<Transport> {
        Rc::clone(&self.transports.borrow()[shard])
    }

    async fn receive(&self, count: usize) -> Vec<(ShardId, NodeId, PeerMessage)> {
        wait_until(|| self.received.borrow().len() >= count).await;
        self.received.take()
    }
}

async fn accept(listener: TcpListener, transport: Rc<Transport>) {
    listener.set_nonblocking(true).unwrap();
    loop {
        let Ok((stream, address)) = listener.accept() else {
            executor::sleep(Duration::from_millis(1)).await;
            continue;
        };
        let socket = Socket::new(stream).unwrap();
        if let Ok(Opening::Peer { body_bytes }) = Opening::read(&socket).await {
            transport.admit(socket, address, body_bytes, false).await;
        }
    }
}

async fn wait_until(holds: impl Fn() -> bool) {
    while !holds() {
        executor::sleep(Duration::from_millis(1)).await;
    }
}

fn run<F: Future<Output = ()> + 'static>(test: fn() -> F) {
    let main = move || async move {
        executor::timeout(Duration::from_secs(60), test()).await.ok_or(io::Error::other("stuck"))
    };
    executor::start("test".into(), None, main, |error: std::io::Error| panic!("{error}")).unwrap().join().unwrap();
}

fn message(number: usize, payload_bytes: usize) -> PeerMessage {
    let payload = (payload_bytes > 0).then(|| Bytes::from(vec![number as u8; payload_bytes])).into_iter().collect();
    PeerMessage { header: Header::Metadata { from: Offset(number as i64) }, payload }
}

#[test]
fn data_of_any_size_arrives_in_order_on_the_shard_that_matches_the_senders() {
    run(|| async {
        let one = Node::start(1, &[]);
        let two = Node::start(2, &[(None, &one)]);
        // Two shards' Data links and the Control link, before any message asks for them.
        wait_until(|| two.shard(0).metrics.links.get() + two.shard(1).metrics.links.get() == 3).await;
        let sizes = [0, 1, 5000, 250 << 10, 0, 0, 256 << 10, 3 << 20, 9].into_iter().cycle().take(60);
        let sent: Vec<_> = sizes.enumerate().map(|(number, size)| message(number, size)).collect();
        sent.iter().for_each(|message| two.shard(1).send(one.id, Lane::Data, message.clone()));
        let expected = sent.into_iter().map(|message| (ShardId(1), two.id, message));
        assert!(one.receive(60).await.into_iter().eq(expected));
        wait_until(|| two.shard(0).unreached_voters().is_empty()).await;
        assert_eq!((one.control_links.get(), two.control_links.get()), (1, 1), "a node has linked to itself");
    });
}

#[test]
fn data_for_a_node_without_an_address_takes_its_control_link_until_it_has_one() {
    run(|| async {
        let one = Node::start(1, &[]);
        let two = Node::start(2, &[(Some(1), &one)]);
        wait_until(|| one.control_links.get() == 1).await;
        one.shard(1).send(two.id, Lane::Data, message(1, 100));
        assert_eq!(two.receive(1).await, [(ShardId::FIRST, one.id, message(1, 100))]);

        one.shard(0).set_brokers(vec![KnownBroker {
            id: two.id,
            endpoint: two.endpoint.clone(),
            is_controller: false,
        }]);
        wait_until(|| two.control_links.get() == 2 && one.shard(1).metrics.links.get() == 2).await;
        one.shard(1).send(two.id, Lane::Data, message(2, 100));
        assert_eq!(two.receive(1).await, [(ShardId(1), one.id, message(2, 100))]);
    });
}

#[test]
fn refused_node_learns_why_and_dials_until_it_is_welcome() {
    run(|| async {
        let one = Node::start(1, &[]);
        one.is_refusing.set(true);
        let (two, astray) = (Node::start(2, &[(Some(1), &one)]), Node::start(3, &[(Some(4), &one)]));
        let reports = |node: &Node, cause| node.shard(0).unreached_voters().concat().contains(cause);
        wait_until(|| reports(&two, "a stranger")).await;
        assert_eq!(two.control_links.get(), 0);

        one.is_refusing.set(false);
        wait_until(|| two.control_links.get() == 1 && reports(&astray, "for node 4 leads to node 1")).await;
        assert_eq!(astray.control_links.get(), 0);
    });
}
