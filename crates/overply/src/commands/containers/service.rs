//! The flags of `run` and `create` that matter to a container that runs for long.

use overply_containers::{Publication, Service};
use overply_image::Healthcheck;
use overply_text::Bytes;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// Lead a port of the host to one of the container; without HOST_PORT, any that is free
    #[arg(short, long, value_name = "[[ADDRESS:]HOST_PORT:]PORT[/udp]")]
    publish: Vec<String>,

    /// Lead a free port of the host to each exposed port
    #[arg(short = 'P', long)]
    publish_all: bool,

    /// Add to the ports that the image exposes
    #[arg(long, value_name = "PORT[/udp]")]
    expose: Vec<String>,

    /// Set a label
    #[arg(short, long, value_name = "KEY[=VALUE]")]
    label: Vec<String>,

    /// Run the command below a process that passes signals on and reaps orphans
    #[arg(long)]
    init: bool,

    /// The signal that `stop` sends [default: the image's, or TERM]
    #[arg(long, value_name = "SIGNAL")]
    stop_signal: Option<String>,

    /// How long `stop` waits before it kills; -1 is for ever [default: 10]
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    stop_timeout: Option<i64>,

    /// The shell command that checks the container's health [default: the image's]
    #[arg(long, value_name = "COMMAND")]
    health_cmd: Option<String>,

    /// The time between checks [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = nanoseconds)]
    health_interval: Option<i64>,

    /// How long a check may take [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = nanoseconds)]
    health_timeout: Option<i64>,

    /// So many failures in a row make it unhealthy [default: 3]
    #[arg(long, value_name = "NUMBER")]
    health_retries: Option<u32>,

    /// How long after the start failures do not count
    #[arg(long, value_name = "DURATION", value_parser = nanoseconds)]
    health_start_period: Option<i64>,

    /// The time between checks in that period [default: 5s, or the interval if that is shorter]
    #[arg(long, value_name = "DURATION", value_parser = nanoseconds)]
    health_start_interval: Option<i64>,

    /// Do not run the image's health check
    #[arg(long, conflicts_with = "health_cmd")]
    no_healthcheck: bool,

    /// With none, no log is kept; the other two are the same here
    #[arg(long, value_name = "DRIVER", value_parser = ["json-file", "local", "none"], ignore_case = true)]
    log_driver: Option<String>,

    /// The log takes at most max-size times max-file [default: max-size=20MiB, max-file=1]
    #[arg(long, value_name = "KEY=VALUE")]
    log_opt: Vec<String>,
}

impl ServiceArgs {
    pub fn service(&self) -> Result<Service, Failure> {
        let ports = |texts: &[String]| {
            texts
                .iter()
                .map(|text| Publication::parse(text))
                .collect::<Result<Vec<_>, _>>()
                .map(|lists| lists.concat())
        };
        let label = |text: &String| match text.split_once('=').unwrap_or((text, "")) {
            ("", _) => Err(Failure::new(format!("the label {text:?} has no key"))),
            (key, value) => Ok((key.to_owned(), value.to_owned())),
        };
        Ok(Service {
            labels: self.label.iter().map(label).collect::<Result<_, _>>()?,
            ports: ports(&self.publish)?,
            exposed: ports(&self.expose)?.iter().map(Publication::name).collect(),
            publish_all: self.publish_all,
            init: self.init,
            stop_signal: self.stop_signal.clone(),
            stop_timeout: self.stop_timeout,
            health: Some(self.health()).filter(|check| *check != Healthcheck::default()),
            log_bytes: self.log_bytes()?,
        })
    }

    fn health(&self) -> Healthcheck {
        Healthcheck {
            test: match &self.health_cmd {
                Some(command) if !command.is_empty() => vec!["CMD-SHELL".into(), command.clone()],
                _ if self.no_healthcheck => vec!["NONE".into()],
                _ => Vec::new(),
            },
            interval: self.health_interval.unwrap_or(0),
            timeout: self.health_timeout.unwrap_or(0),
            start_period: self.health_start_period.unwrap_or(0),
            start_interval: self.health_start_interval.unwrap_or(0),
            retries: self.health_retries.unwrap_or(0).into(),
            ..Healthcheck::default()
        }
    }

    fn log_bytes(&self) -> Result<Option<u64>, Failure> {
        let (mut size, mut files) = (Service::DEFAULT_LOG_BYTES, 1);
        for option in &self.log_opt {
            match option.split_once('=') {
                Some(("max-size", text)) if let Ok(Bytes(bytes @ 1000..)) = text.parse() => size = bytes,
                Some(("max-file", text)) if let Ok(count @ 1..) = text.parse::<u64>() => files = count,
                _ => {
                    let failure = Failure::new(format!("--log-opt {option:?} is not supported"));
                    return Err(
                        failure.hint("the options are max-size=SIZE, from 1k up, and max-file=NUMBER")
                    );
                }
            }
        }
        let has_log = self.log_driver.as_ref().is_none_or(|driver| !driver.eq_ignore_ascii_case("none"));
        Ok(Some(if has_log { size.saturating_mul(files) } else { 0 }))
    }
}

fn nanoseconds(text: &str) -> Result<i64, &'static str> {
    let duration =
        overply_plan::parse_duration(text).filter(|duration| *duration == 0 || *duration >= 1_000_000);
    duration.ok_or("expected a duration of at least 1ms, such as 500ms or 1m30s")
}
