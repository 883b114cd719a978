//! How many dead bytes an image may have.

use std::str::FromStr;

use overply_text::Bytes;

use super::report::Totals;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, derive_more::Display)]
pub enum WasteLimit {
    #[display("{}", Bytes(*_0))]
    Bytes(u64),
    #[display("{_0}%")]
    Percent(f64),
}

impl WasteLimit {
    pub fn is_exceeded_by(self, totals: &Totals) -> bool {
        match self {
            Self::Bytes(bytes) => totals.dead_bytes > bytes,
            Self::Percent(percent) => totals.dead_percent() > percent,
        }
    }
}

impl FromStr for WasteLimit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let limit = match text.trim().strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent)
            }
            None => text.parse().ok().map(|Bytes(bytes)| Self::Bytes(bytes)),
        };
        limit.ok_or(Error::InvalidLimit)
    }
}
