//! `overply logs`.

use std::io::{self, Write};
use std::process::ExitCode;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};
use overply_containers::{Containers, LogOptions};
use overply_runtime::Stream;

use crate::app::App;
use crate::failure::Failure;

/// Show what a container has written to its standard output and standard error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply logs -f --tail 20 db")]
pub struct Logs {
    /// Go on until the container ends
    #[arg(short, long)]
    follow: bool,

    /// Start so many lines before the end
    #[arg(short = 'n', long, value_name = "NUMBER|all", default_value = "all", value_parser = tail, allow_negative_numbers = true)]
    tail: i64,

    /// Start at a time, as in 10m, 2026-01-02T15:04:05Z or seconds since 1970; without an offset it is UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,

    /// End at a time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,

    /// Put its time before each line
    #[arg(short, long)]
    timestamps: bool,

    /// Its name, its ID or the start of its ID
    container: String,
}

impl Logs {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let options = LogOptions {
            follow: self.follow,
            tail: self.tail.try_into().ok(),
            since: self.since,
            until: self.until,
        };
        let mut is_line_start = [true; 2];
        Containers::new(app.store()?).logs(&self.container, options, &mut |stream, time, bytes| {
            let mut shown = Vec::new();
            for line in bytes.split_inclusive(|byte| *byte == b'\n') {
                if std::mem::replace(&mut is_line_start[stream as usize], line.ends_with(b"\n"))
                    && self.timestamps
                {
                    write!(shown, "{time:.9} ")?;
                }
                shown.extend(line);
            }
            match stream {
                Stream::Stdout => io::stdout().write_all(&shown).and_then(|()| io::stdout().flush()),
                Stream::Stderr => io::stderr().write_all(&shown),
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A negative number is all.
fn tail(text: &str) -> Result<i64, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        Ok(-1)
    } else {
        text.parse().map_err(|_| "expected a number or all")
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let seconds =
        || Timestamp::from_duration(SignedDuration::try_from_secs_f64(text.parse().ok()?).ok()?).ok();
    let ago =
        || Timestamp::now().checked_sub(SignedDuration::from_nanos(overply_plan::parse_duration(text)?)).ok();
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let found = seconds().or_else(ago).or_else(|| text.parse().ok()).or_else(in_utc);
    found.ok_or("expected a duration such as 10m, a time such as 2026-01-02T15:04:05Z, or seconds since 1970")
}
