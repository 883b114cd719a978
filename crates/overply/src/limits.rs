//! The flags that limit what a container or a step may use.

use overply_runtime::{Limits, Ulimit};
use overply_text::Bytes;

use crate::failure::Failure;

/// Docker's: less is not enough to start a process.
const LEAST_MEMORY: u64 = 6 << 20;

/// As in Docker, a limit of 0 is none.
#[derive(Clone, clap::Args)]
pub struct LimitArgs {
    /// Limit memory, as in 512m
    #[arg(short, long, value_name = "SIZE", value_parser = size)]
    memory: Option<u64>,

    /// Limit memory and swap together; -1 allows any swap [default: twice --memory]
    #[arg(long, value_name = "SIZE", value_parser = swap, allow_negative_numbers = true)]
    memory_swap: Option<i64>,

    /// Limit processor time to that of so many processors, as in 1.5
    #[arg(long, value_name = "NUMBER", value_parser = quota, conflicts_with_all = ["cpu_period", "cpu_quota"])]
    cpus: Option<i64>,

    /// Limit processor time in each period
    #[arg(long, value_name = "MICROSECONDS", allow_negative_numbers = true)]
    cpu_quota: Option<i64>,

    /// The period of --cpu-quota [default: 100000]
    #[arg(long, value_name = "MICROSECONDS")]
    cpu_period: Option<u64>,

    /// The weight when processors are scarce [default: 1024]
    #[arg(short, long, value_name = "WEIGHT")]
    cpu_shares: Option<u64>,

    /// Limit the number of processes and threads
    #[arg(long, value_name = "NUMBER", allow_negative_numbers = true)]
    pids_limit: Option<i64>,

    /// Set a limit of each process, as in nofile=1024:4096
    #[arg(long, value_name = "NAME=SOFT[:HARD]")]
    ulimit: Vec<Ulimit>,

    /// The size of /dev/shm [default: 64m]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    shm_size: Option<u64>,
}

impl LimitArgs {
    /// With each `NAME=VALUE` of buildx's `--resource` in place of the flag of that name.
    pub fn with_resources(&self, resources: &[String]) -> Result<Self, Failure> {
        let mut limits = self.clone();
        for resource in resources {
            let (name, value) = resource.split_once('=').unwrap_or((resource, ""));
            let (value, no_number) = (value.trim(), |_| "expected a number");
            let set = match name.trim() {
                "memory" => size(value).map(|size| limits.memory = Some(size)),
                "memory-swap" => swap(value).map(|size| limits.memory_swap = Some(size)),
                "cpu-quota" => value.parse().map(|time| limits.cpu_quota = Some(time)).map_err(no_number),
                "cpu-period" => value.parse().map(|time| limits.cpu_period = Some(time)).map_err(no_number),
                "cpu-shares" => {
                    value.parse().map(|weight| limits.cpu_shares = Some(weight)).map_err(no_number)
                }
                _ => Err("only memory, memory-swap, cpu-quota, cpu-period and cpu-shares are supported"),
            };
            set.map_err(|reason| Failure::new(format!("--resource {resource}: {reason}")).exit_code(2))?;
        }
        Ok(limits)
    }

    /// Refuses limits that this host cannot enforce.
    pub fn limits(&self) -> Result<Limits, Failure> {
        let set = |value: Option<u64>| value.filter(|value| *value > 0);
        let positive = |value: Option<i64>| set(value.and_then(|value| value.try_into().ok()));
        let limits = Limits {
            memory: set(self.memory),
            memory_swap: self.memory_swap.filter(|total| *total != 0),
            cpu_quota: positive(self.cpus.or(self.cpu_quota)),
            cpu_period: set(self.cpu_period),
            cpu_shares: set(self.cpu_shares),
            pids: positive(self.pids_limit),
            ulimits: self.ulimit.clone(),
            shm_size: set(self.shm_size),
        };
        if limits.memory.is_some_and(|memory| memory < LEAST_MEMORY) {
            return Err(Failure::new("--memory must be at least 6m"));
        }
        if positive(limits.memory_swap).is_some_and(|total| limits.memory.is_none_or(|memory| memory > total))
        {
            return Err(Failure::new(
                "--memory-swap includes memory, so it needs a --memory that is no larger",
            ));
        }
        limits.check()?;
        Ok(limits)
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = Bytes::parse_binary(text).map(|Bytes(size)| size);
    size.filter(|size| i64::try_from(*size).is_ok()).ok_or("expected a size such as 512m or 2g")
}

fn swap(text: &str) -> Result<i64, &'static str> {
    if text == "-1" { Ok(-1) } else { size(text).map(|size| size as i64) }
}

/// The microseconds in each default period.
fn quota(text: &str) -> Result<i64, &'static str> {
    let cpus = text.parse::<f64>().ok().filter(|cpus| *cpus == 0.0 || (0.01..1e6).contains(cpus));
    let cpus = cpus.ok_or("expected a number from 0.01 up")?;
    Ok((cpus * Limits::DEFAULT_CPU_PERIOD as f64).round() as i64)
}
