//! Each fuzz target on its seeds, and on a fixed series of mutations of them.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

const SPECIAL: &[u8] = b"\n\r\t \\`'\"${}[]*?!#%/:=,<-.@0179\0\x80\xff";

fn mutate(target: &str, body: fn(&[u8]), cases: u32) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(target);
    let mut seeds: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds.iter().for_each(|seed| body(seed));

    let edit = (0..8_u8, any::<Index>(), any::<Index>(), prop_oneof![select(SPECIAL), any::<u8>()]);
    let config = ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    let result = TestRunner::new(config).run(
        &(select(seeds), prop::collection::vec(edit, 1..6)),
        |(mut bytes, edits)| {
            for (kind, position, other, byte) in edits {
                let (at, from) = (position.index(bytes.len() + 1), other.index(bytes.len() + 1));
                let piece: Vec<u8> = bytes[from..].iter().copied().take(12).collect();
                let next = bytes.len().min(at + 1);
                match kind {
                    0 => bytes.insert(at, byte),
                    1 => drop(bytes.drain(at..next)),
                    2 => drop(bytes.splice(at..at, piece)),
                    _ => drop(bytes.splice(at..next, [byte])),
                }
            }
            body(&bytes);
            Ok(())
        },
    );
    result.unwrap();
}

#[test]
fn dockerfile() {
    mutate("dockerfile", overply_fuzz::dockerfile, 2_000);
}

#[test]
fn expansion() {
    mutate("expansion", overply_fuzz::expansion, 2_000);
}

#[test]
fn ignore() {
    mutate("ignore", overply_fuzz::ignore, 2_000);
}

#[test]
fn reference() {
    mutate("reference", overply_fuzz::reference, 4_000);
}

#[test]
fn layer() {
    mutate("layer", overply_fuzz::layer, 500);
}
