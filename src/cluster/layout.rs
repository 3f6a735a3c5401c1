//! A numbered layout: one byte that names it, then its value in rkyv.
//!
//! A released layout never changes: a new version of it takes a new number. Each is archived alone, since adding a
//! variant to an archived enum can move all the others.

use rkyv::api::high::{HighSerializer, HighValidator, to_bytes_in};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::{Error, Strategy};
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

pub fn seal(number: u8, body: &impl for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, Error>>) -> Vec<u8> {
    let body = to_bytes_in(body, Vec::new()).expect("the controller's limits keep a value far below rkyv's 2 GiB");
    [&[number][..], &body].concat()
}

/// Validates and reads what follows the number.
pub fn open<T: Archive>(body: &[u8]) -> Result<T, Error>
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, Error>> + Deserialize<T, Strategy<rkyv::de::Pool, Error>>,
{
    rkyv::from_bytes(body)
}
