//! Amounts of files, and the level at which they are reported.

use std::fmt;
use std::ops::AddAssign;

use overply_text::{Bytes, counted};

const MB: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum_macros::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Note,
    Warning,
    Error,
}

impl Level {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Cost {
    /// Everything but directories.
    pub files: u64,
    pub bytes: u64,
    /// Whether installed or downloaded files, which only a build can measure, come on top.
    pub unmeasured: bool,
}

impl Cost {
    pub(crate) fn file(bytes: u64) -> Self {
        Self { files: 1, bytes, unmeasured: false }
    }

    /// How bad it is to have these files in an image for nothing.
    pub(crate) fn as_waste(self) -> Option<Level> {
        if self.reaches(10_000, 100 * MB) {
            Some(Level::Error)
        } else {
            (self.unmeasured || self.reaches(100, MB)).then_some(Level::Warning)
        }
    }

    /// How bad it is to copy these files for nothing, if the image does not grow by it.
    pub(crate) fn as_delay(self) -> Option<Level> {
        if self.reaches(1_000, 20 * MB) {
            Some(Level::Warning)
        } else {
            self.unmeasured.then_some(Level::Note)
        }
    }

    fn reaches(self, files: u64, bytes: u64) -> bool {
        self.files >= files || self.bytes >= bytes
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.files += other.files;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.unmeasured |= other.unmeasured;
    }
}

impl std::iter::Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        let mut total = Self::default();
        costs.for_each(|cost| total += cost);
        total
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const UNMEASURED: &str = "what an earlier step installed or downloaded";
        if self.files == 0 && self.unmeasured {
            return f.write_str(UNMEASURED);
        }
        write!(f, "{} ({})", counted(self.files, "file"), Bytes(self.bytes))?;
        if self.unmeasured { write!(f, " and {UNMEASURED}") } else { Ok(()) }
    }
}
