//! Seeded damage to a sound input.

use fastrand::Rng;

/// Numbers at which lengths, counts and times go wrong, in binary and as text.
const EDGES: [&[u8]; 12] = [
    b"\0",
    b"\xff",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x80\0\0\0",
    b"\x7f\xff\xff\xff\xff\xff\xff\xff",
    b"\x80\0\0\0\0\0\0\0",
    b"\xff\xff\xff\xff\x0f",
    b"-1",
    b"9223372036854775807",
    b"1e308",
];

/// `sound` with one to three changes, most of which keep its length.
pub fn mutated(sound: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = sound.to_vec();
    for _ in 0..random.usize(1..=3) {
        let (at, edge) = (random.usize(..=bytes.len()), EDGES[random.usize(..EDGES.len())]);
        let run = at..bytes.len().min(at + random.usize(1..32));
        match random.u8(..8) {
            0 => drop(bytes.drain(run)),
            1 => drop(bytes.splice(at..at, bytes[run].to_vec())),
            2 => drop(bytes.splice(at..at, edge.iter().copied())),
            3 | 4 => bytes[run].iter_mut().take(1).for_each(|byte| *byte ^= 1 << random.u8(..8)),
            _ => bytes[at..].iter_mut().zip(edge).for_each(|(byte, new)| *byte = *new),
        }
    }
    bytes
}
