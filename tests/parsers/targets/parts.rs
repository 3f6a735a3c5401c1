//! An input is parts with a separator between them. So a mutation may change a part's size, and the target adds the
//! lengths that its format needs.

use std::iter;

const SEPARATOR: &[u8; 4] = b"<||>";

pub fn join(parts: &[impl AsRef<[u8]>]) -> Vec<u8> {
    parts.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(&SEPARATOR[..])
}

/// There is always at least one.
pub fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    iter::from_fn(move || {
        let bytes = rest?;
        let end = bytes.array_windows().position(|window| window == SEPARATOR);
        rest = end.map(|end| &bytes[end + SEPARATOR.len()..]);
        Some(&bytes[..end.unwrap_or(bytes.len())])
    })
}

/// The first part, cut or padded with zeros, and the others.
pub fn with_options<const N: usize>(input: &[u8]) -> ([u8; N], Vec<&[u8]>) {
    let (mut parts, mut options) = (split(input), [0; N]);
    options.iter_mut().zip(parts.next().unwrap_or_default()).for_each(|(option, byte)| *option = *byte);
    (options, parts.collect())
}
