//! What is known of one piece of a build.

use std::time::Duration;

use overply_tree::Costs;

/// An instruction, or other work.
pub struct Task {
    /// The stage, the step's number in it, and how many it has.
    pub place: Option<(String, usize, usize)>,
    pub text: String,
    pub is_reused: bool,
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub cached: bool,
    pub time: Duration,
    pub costs: Costs,
}

impl Task {
    pub fn title(&self) -> String {
        match &self.place {
            Some((stage, number, count)) => format!("[{stage} {number}/{count}] {}", self.text),
            None => self.text.clone(),
        }
    }
}

/// Three digits, like sizes.
pub fn seconds(time: Duration) -> String {
    match time.as_secs_f64() {
        short if short < 0.9995 => format!("{:.0} ms", short * 1000.0),
        long => format!("{long:.*} s", usize::from(long < 99.95) + usize::from(long < 9.995)),
    }
}
