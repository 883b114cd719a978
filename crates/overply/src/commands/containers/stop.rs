//! `overply stop`, `restart`, `kill` and `wait`.

use std::process::ExitCode;
use std::thread;

use overply_containers::{Containers, parse_signal};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// How many containers are waited for at once.
const STOPS_AT_ONCE: usize = 50;

#[derive(clap::Args)]
pub struct Stopping {
    /// The signal to send first [default: the container's, or TERM]
    #[arg(short, long, value_parser = parse_signal)]
    signal: Option<u8>,

    /// How long to wait before it is killed; -1 is for ever [default: the container's, or 10]
    #[arg(short, long, alias = "time", value_name = "SECONDS", allow_negative_numbers = true)]
    timeout: Option<i64>,

    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "CONTAINER")]
    containers: Vec<String>,
}

impl Stopping {
    fn options(&self) -> overply_containers::Stop {
        overply_containers::Stop { signal: self.signal, timeout: self.timeout }
    }
}

/// Stop containers with a signal, and kill those that do not end in time
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply stop -t 30 db")]
pub struct Stop {
    #[command(flatten)]
    stopping: Stopping,
}

impl Stop {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let (containers, options) = (Containers::new(app.store()?), self.stopping.options());
        let mut code = ExitCode::SUCCESS;
        for names in self.stopping.containers.chunks(STOPS_AT_ONCE) {
            thread::scope(|scope| {
                let stop =
                    |name| thread::Builder::new().spawn_scoped(scope, move || containers.stop(name, options));
                let stops: Vec<_> = names.iter().map(String::as_str).map(stop).collect();
                for (name, stop) in names.iter().zip(stops) {
                    let report = || {
                        stop?.join().unwrap_or_else(|why| std::panic::resume_unwind(why))?;
                        output::line(name)
                    };
                    code = report().map_or_else(output::report, |()| code);
                }
            });
        }
        Ok(code)
    }
}

/// Stop containers, and start them again in the background
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply restart db")]
pub struct Restart {
    #[command(flatten)]
    stopping: Stopping,
}

impl Restart {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        Ok(output::for_each(&self.stopping.containers, |name| {
            containers.restart(name, self.stopping.options())?;
            output::line(name)
        }))
    }
}

/// Send a signal to the first process of containers
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply kill -s HUP db")]
pub struct Kill {
    /// Its name or number
    #[arg(short, long, value_parser = parse_signal, default_value = "KILL")]
    signal: u8,

    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "CONTAINER")]
    containers: Vec<String>,
}

impl Kill {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        Ok(output::for_each(&self.containers, |name| {
            containers.kill(name, self.signal)?;
            output::line(name)
        }))
    }
}

/// Wait until containers have ended, and print their exit codes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  overply wait job")]
pub struct Wait {
    /// Names, IDs or the starts of IDs
    #[arg(required = true, value_name = "CONTAINER")]
    containers: Vec<String>,
}

impl Wait {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let containers = Containers::new(app.store()?);
        Ok(output::for_each(&self.containers, |name| output::line(containers.wait(name)?)))
    }
}
