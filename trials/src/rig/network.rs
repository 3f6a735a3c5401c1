//! A namespace for each node, joined by a bridge in the clients' namespace.

use anyhow::Result;

use super::namespace::Namespace;
use super::tool;

/// A node's id, or [`CLIENTS`].
pub type Host = usize;
pub const CLIENTS: Host = 0;

pub struct Network {
    namespaces: Vec<Namespace>,
}

impl Network {
    /// The caller's namespace becomes the clients', so [`super::isolate`] comes first.
    pub fn create(nodes: usize) -> Result<Self> {
        tool::run("ip link add name switch type bridge", &[])?;
        bring_up("switch", CLIENTS)?;
        let mut namespaces = vec![Namespace::current()?];
        for node in 1..=nodes {
            let namespace = Namespace::create()?;
            tool::run(&format!("ip link add name port{node} type veth peer name wire netns"), &[&namespace.path()])?;
            tool::run(&format!("ip link set dev port{node} master switch up"), &[])?;
            namespace.enter(|| bring_up("wire", node))?;
            namespaces.push(namespace);
        }
        Ok(Self { namespaces })
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Host> + use<> {
        1..self.namespaces.len()
    }

    pub fn address(host: Host) -> String {
        format!("10.92.0.{}", 10 + host)
    }

    pub fn on<T>(&self, host: Host, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.namespaces[host].enter(work)
    }

    /// Drops the packets from the first of each pair to the second, and lets all others pass.
    ///
    /// The receiver drops them, since a sender's own firewall would tell it so.
    pub fn drop_only(&self, pairs: &[(Host, Host)]) -> Result<()> {
        for (host, namespace) in self.namespaces.iter().enumerate() {
            let mut script = "nft add table ip trial ; \
                              add chain ip trial incoming { type filter hook input priority 0 ; } ; \
                              flush chain ip trial incoming"
                .to_owned();
            for &(from, _) in pairs.iter().filter(|&&(_, to)| to == host) {
                script += &format!(" ; add rule ip trial incoming ip saddr {} drop", Self::address(from));
            }
            namespace.enter(|| tool::run(&script, &[]))?;
        }
        Ok(())
    }
}

fn bring_up(link: &str, host: Host) -> Result<()> {
    tool::run(&format!("ip address add {}/24 dev {link}", Network::address(host)), &[])?;
    ["lo", link].iter().try_for_each(|link| tool::run(&format!("ip link set dev {link} up"), &[]).map(drop))
}
