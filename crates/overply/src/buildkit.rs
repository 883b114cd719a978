//! The binary under the names `buildkitd` and `buildctl`, which buildx's `docker-container` and
//! `kubernetes` drivers run in a builder's image.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use overply_serve::Address;

use crate::failure::Failure;
use crate::output;

const ADDRESS: &str = "unix:///run/buildkit/buildkitd.sock";
const BUFFER_BYTES: usize = 256 << 10;

/// Runs `overply serve`
#[derive(Parser)]
#[command(name = "buildkitd", version)]
struct Buildkitd {
    /// Where to listen
    #[arg(long, default_value = ADDRESS)]
    addr: Vec<OsString>,
    /// As for `overply serve`
    #[arg(long)]
    tlscacert: Option<OsString>,
    /// As for `overply serve`
    #[arg(long)]
    tlscert: Option<OsString>,
    /// As for `overply serve`
    #[arg(long)]
    tlskey: Option<OsString>,
    /// Log details to standard error
    #[arg(long)]
    debug: bool,
    /// It grants nothing: the host's network needs no permission, and no step gets other privileges
    #[arg(long, value_name = "NAME")]
    allow_insecure_entitlement: Vec<String>,
    #[arg(long, hide = true, value_parser = no_config)]
    config: Option<String>,
}

/// Connects buildx to the server in this container
#[derive(Parser)]
#[command(name = "buildctl", version)]
struct Buildctl {
    /// Where the server listens
    #[arg(long, env = "BUILDKIT_HOST", default_value = ADDRESS)]
    addr: Address,
    #[command(subcommand)]
    command: Call,
}

#[derive(clap::Subcommand)]
enum Call {
    /// Join standard input and output to the server
    DialStdio,
    /// Succeed if the server is listening
    Debug {
        #[arg(value_parser = ["workers"])]
        what: String,
    },
}

fn no_config(_: &str) -> Result<String, &'static str> {
    Err("buildkitd.toml is not supported; set Overply's variables with --driver-opt env.NAME=VALUE")
}

pub fn is_called(arguments: &[OsString], name: &str) -> bool {
    arguments.first().is_some_and(|program| Path::new(program).ends_with(name))
}

/// As `buildkitd`, the arguments of `overply serve`. Any others stay as they are.
pub fn translate(arguments: Vec<OsString>) -> Vec<OsString> {
    if !is_called(&arguments, "buildkitd") {
        return arguments;
    }
    let Buildkitd { addr, tlscacert, tlscert, tlskey, debug, .. } = Buildkitd::parse_from(arguments);
    let files = [("--tlscacert", tlscacert), ("--tlscert", tlscert), ("--tlskey", tlskey)];
    let values = addr.into_iter().map(|address| ("--addr", Some(address))).chain(files);
    let flags = values.filter_map(|(flag, value)| Some([flag.into(), value?])).flatten();
    ["overply", "serve"]
        .into_iter()
        .chain(debug.then_some("--debug"))
        .map(OsString::from)
        .chain(flags)
        .collect()
}

/// `None` under any other name.
pub fn run_as_buildctl(arguments: &[OsString]) -> Option<ExitCode> {
    let buildctl = is_called(arguments, "buildctl").then(|| Buildctl::parse_from(arguments))?;
    Some(buildctl.run().unwrap_or_else(output::report))
}

impl Buildctl {
    fn run(self) -> Result<ExitCode, Failure> {
        let Address::Unix(path) = &self.addr else { return Err(Failure::new("only unix:// is supported")) };
        let server = UnixStream::connect(path)
            .map_err(|error| Failure::from(error).context(format_args!("cannot connect to {}", self.addr)))?;
        if let Call::DialStdio = self.command {
            let to_server = server.try_clone()?;
            std::thread::Builder::new().spawn(move || {
                if let Err(error) = pass_on(io::stdin(), &to_server).and(to_server.shutdown(Shutdown::Write))
                {
                    tracing::debug!(%error, "the server takes no more");
                }
            })?;
            // Rust's own standard output holds back what follows the last line end.
            pass_on(&server, File::from(io::stdout().as_fd().try_clone_to_owned()?))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Not `io::copy`, whose `splice` holds a pipe's lock while it waits for the socket.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
