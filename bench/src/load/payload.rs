//! The records inside a batch: random bytes as they are, or text that is compressed.

use std::io::Write;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kacrab_protocol::record::Record;
use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};

use crate::workload::{Codec, Shape};

/// The Java producer's default.
const ZSTD_LEVEL: i32 = 3;
const ACTIONS: [&str; 4] = ["viewed", "added_to_cart", "ordered", "returned"];

/// All that follows a batch's header.
pub fn draw_body(shape: &Shape, rng: &mut Rng) -> Result<Bytes> {
    let draw_value = if shape.codec.is_some() { events } else { noise };
    let mut body = BytesMut::new();
    for offset_delta in 0..shape.records_per_batch.try_into()? {
        let value = Some(draw_value(shape.record_bytes, rng).into());
        Record { attributes: 0, timestamp_delta: 0, offset_delta, key: None, value, headers: Vec::new() }
            .encode(&mut body)?;
    }
    Ok(match shape.codec {
        None => body.freeze(),
        Some(Codec::Zstd) => zstd::encode_all(&body[..], ZSTD_LEVEL)?.into(),
        Some(Codec::Lz4) => {
            let mut frame = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), Vec::new());
            frame.write_all(&body)?;
            frame.finish()?.into()
        }
    })
}

fn noise(size_bytes: usize, rng: &mut Rng) -> Vec<u8> {
    let mut value = vec![0; size_bytes];
    rng.fill(&mut value);
    value
}

/// Lines of JSON with the same keys and random values, cut to size.
fn events(size_bytes: usize, rng: &mut Rng) -> Vec<u8> {
    let event = || {
        let (id, user, cents, action) =
            (rng.u64(..), rng.u32(..100_000), rng.u16(..), ACTIONS[rng.usize(..ACTIONS.len())]);
        format!("{{\"event_id\":\"{id:016x}\",\"user_id\":{user},\"action\":\"{action}\",\"price_cents\":{cents}}}\n")
    };
    std::iter::repeat_with(event).flat_map(String::into_bytes).take(size_bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::WORKLOADS;

    #[test]
    fn text_compresses_as_real_events_do() {
        for shape in WORKLOADS.iter().map(|workload| &workload.shape).filter(|shape| shape.codec.is_some()) {
            let body = draw_body(shape, &mut Rng::with_seed(0)).unwrap();
            let ratio = (shape.records_per_batch * shape.record_bytes) as f64 / body.len() as f64;
            assert!((2.0..6.0).contains(&ratio), "{:?} gives {ratio}", shape.codec);
        }
    }
}
