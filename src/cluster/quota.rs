//! The rates that users and client ids are held to, on each broker.

use imbl::OrdMap;
use rkyv::{Archive, Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub enum QuotaKind {
    Produce,
    Fetch,
    Request,
}

impl QuotaKind {
    pub const ALL: [Self; 3] = [Self::Produce, Self::Fetch, Self::Request];

    pub fn name(self) -> &'static str {
        match self {
            Self::Produce => "producer_byte_rate",
            Self::Fetch => "consumer_byte_rate",
            Self::Request => "request_percentage",
        }
    }
}

/// The part of an entity that concerns the user, or the client id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub enum QuotaName {
    /// The entity says nothing of it, so all share.
    Absent,
    /// Each that has no entry of its own.
    Default,
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Archive, Serialize, Deserialize)]
pub struct QuotaEntity {
    pub user: QuotaName,
    pub client_id: QuotaName,
}

/// One entity's rates. They are kept as bits, so that records can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Archive, Serialize, Deserialize)]
pub struct Rates([Option<u64>; 3]);

impl Rates {
    pub fn get(&self, kind: QuotaKind) -> Option<f64> {
        self.0[kind as usize].map(f64::from_bits)
    }

    pub fn set(&mut self, kind: QuotaKind, rate: Option<f64>) {
        self.0[kind as usize] = rate.map(f64::to_bits);
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The rate that applies to a client, and with whom it is shared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota<'a> {
    pub rate: f64,
    /// `None` if all users share it.
    pub user: Option<&'a str>,
    pub client_id: Option<&'a str>,
}

/// Cloning takes constant time.
#[derive(Clone, Default)]
pub struct Quotas(pub(super) OrdMap<QuotaEntity, Rates>);

impl Quotas {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&QuotaEntity, &Rates)> {
        self.0.iter()
    }

    pub fn of(&self, entity: &QuotaEntity) -> Rates {
        self.0.get(entity).copied().unwrap_or_default()
    }

    pub(super) fn set(&mut self, entity: &QuotaEntity, rates: Rates) {
        match rates.is_empty() {
            true => self.0.remove(entity),
            false => self.0.insert(entity.clone(), rates),
        };
    }

    /// The user counts before the client id, and for each a name before the default.
    pub fn find<'a>(&self, kind: QuotaKind, user: &'a str, client_id: &'a str) -> Option<Quota<'a>> {
        let choices = |name: &'a str| {
            [(QuotaName::Named(name.into()), Some(name)), (QuotaName::Default, Some(name)), (QuotaName::Absent, None)]
        };
        choices(user).into_iter().find_map(|(of_user, user)| {
            choices(client_id).into_iter().find_map(|(of_client, client_id)| {
                let rate = self.of(&QuotaEntity { user: of_user.clone(), client_id: of_client }).get(kind)?;
                Some(Quota { rate, user, client_id })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::QuotaName::{Absent, Default as Each, Named};
    use super::*;

    #[test]
    fn entities_apply_in_kafkas_order_and_are_shared_as_they_are_named() {
        let (user, client) = (|| Named("u".into()), || Named("c".into()));
        let weakest_first = [
            (Absent, Each),
            (Absent, client()),
            (Each, Absent),
            (Each, Each),
            (Each, client()),
            (user(), Absent),
            (user(), Each),
            (user(), client()),
        ];
        let mut quotas = Quotas::default();
        for (rate, (user, client_id)) in (1..).map(f64::from).zip(weakest_first) {
            let expected =
                Quota { rate, user: (user != Absent).then_some("u"), client_id: (client_id != Absent).then_some("c") };
            let mut rates = Rates::default();
            rates.set(QuotaKind::Fetch, Some(rate));
            quotas.set(&QuotaEntity { user, client_id }, rates);
            assert_eq!(quotas.find(QuotaKind::Fetch, "u", "c"), Some(expected));
            assert_eq!(quotas.find(QuotaKind::Produce, "u", "c"), None);
        }
    }
}
