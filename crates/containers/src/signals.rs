//! Signals by the names that Docker takes.

use crate::{Error, Result};

/// From 1 up, on every processor that is supported.
const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP \
                     TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const FIRST_REAL_TIME: u8 = 34;
const LAST_REAL_TIME: u8 = 64;
pub(crate) const KILL: u8 = 9;
pub(crate) const TERM: u8 = 15;

/// Reads `9`, `KILL`, `SIGKILL` or `SIGRTMIN+3`, in any letter case.
pub fn parse_signal(text: &str) -> Result<u8> {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    let from = |base: u8, offset: &str| {
        base.checked_add_signed(if offset.is_empty() { 0 } else { offset.parse().ok()? })
    };
    let number = match name.split_at_checked(5) {
        Some(("RTMIN", offset)) => from(FIRST_REAL_TIME, offset),
        Some(("RTMAX", offset)) => from(LAST_REAL_TIME, offset),
        _ => NAMES
            .split(' ')
            .zip(1..)
            .find(|(known, _)| *known == name)
            .map(|(_, number)| number)
            .or(text.parse().ok()),
    };
    number
        .filter(|number| (1..=LAST_REAL_TIME).contains(number))
        .ok_or_else(|| Error::BadSignal(text.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_have_names_and_numbers() {
        let read = |text| parse_signal(text).ok();
        assert_eq!(
            ["9", "term", "SIGWINCH", "SYS", "SIGRTMIN+3", "RTMAX"].map(read),
            [9, 15, 28, 31, 37, 64].map(Some)
        );
        assert_eq!(["", "0", "65", "SIG9", "RTMAX+1", "NOPE"].map(read), [None; 6]);
    }
}
