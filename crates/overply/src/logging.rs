//! The log on stderr, which is off unless `--debug` or `OVERPLY_LOG` asks for it.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::failure::Failure;

pub fn start(debug: bool) -> Result<(), Failure> {
    let chosen = std::env::var("OVERPLY_LOG").ok().filter(|filter| !filter.is_empty());
    let Some(filter) = chosen.or_else(|| debug.then(|| "overply=debug".into())) else { return Ok(()) };
    let targets: Targets = filter.parse().map_err(|error| Failure::from(error).context("OVERPLY_LOG"))?;
    // Reporting a failure to write would panic on a closed pipe.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    Ok(tracing_subscriber::registry().with(lines.with_filter(targets)).try_init()?)
}
