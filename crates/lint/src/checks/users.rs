//! `useradd` with a uid that makes the login logs huge.

use crate::follow::{Call, Trace};
use crate::{Cost, Finding, Rule};

const SMALLEST_HUGE_UID: u64 = 100_000;
/// A record of lastlog and one of faillog, on x86-64.
const BYTES_PER_UID: u64 = 292 + 32;

pub(crate) fn huge_uids(trace: &Trace) -> impl Iterator<Item = Finding> {
    let logs = |call: &&Call| call.program == "useradd" && !call.has("l", "no-log-init");
    trace.calls.iter().filter(logs).filter_map(|call| {
        let uid = u64::from(call.value('u', "uid")?.parse::<u32>().ok()?);
        let cost = Cost { files: 2, bytes: (uid + 1) * BYTES_PER_UID, unmeasured: false };
        let level = cost.as_waste().filter(|_| uid >= SMALLEST_HUGE_UID)?;
        let message = format!(
            "useradd{} with uid {uid} grows lastlog and faillog, and a layer stores their holes as zeros: {cost}",
            call.place.in_script()
        );
        Some(Finding::new(Rule::HugeUid, level, call.place.span, message, Rule::HugeUid.remedy()).costing(cost))
    })
}
