//! Seeded choices, so that a failing run can be repeated.

use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % bound
    }

    pub fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.below(choices.len() as u64) as usize]
    }

    /// One of so few relative paths that operations often meet.
    pub fn path(&mut self) -> String {
        let depth = 1 + self.below(5) / 2;
        (0..depth).map(|_| *self.pick(&["a", "b", "c", "d"])).collect::<Vec<_>>().join("/")
    }
}

/// The first `count` seeds, unless `OVERPLY_TEST_SEEDS` gives another count, or a range such as `17..18`.
pub fn seeds(count: u64) -> Range<u64> {
    let Ok(text) = std::env::var("OVERPLY_TEST_SEEDS") else { return 0..count };
    let (start, end) = text.split_once("..").unwrap_or(("0", &text));
    let number = |text: &str| text.parse().expect("OVERPLY_TEST_SEEDS is a count or START..END");
    number(start)..number(end)
}
