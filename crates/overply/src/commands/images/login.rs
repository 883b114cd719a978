//! `overply login`.

use std::io::{self, IsTerminal, Read};

use overply_registry::SavedIn;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use crate::app::App;
use crate::failure::Failure;
use crate::output;

/// Far above any password or token.
const MAX_SECRET_BYTES: u64 = 1 << 20;
/// The longest line that a terminal gives.
const LINE_BYTES: usize = 4096;
const INTERRUPTED: u8 = 130;

/// Check a password with a registry, and save it where Docker does
#[derive(clap::Args)]
#[command(after_help = "Example:\n  echo \"$TOKEN\" | overply login registry.example -u me --password-stdin")]
pub struct Login {
    /// The registry
    #[arg(default_value = "docker.io")]
    server: String,

    /// The user's name
    #[arg(short, long)]
    username: Option<String>,

    /// The password or access token, which other users of this machine can see here
    #[arg(short, long, allow_hyphen_values = true)]
    password: Option<String>,

    /// Read the password from standard input
    #[arg(long, conflicts_with = "password", requires = "username")]
    password_stdin: bool,
}

impl Login {
    pub fn run(self, app: &App) -> Result<(), Failure> {
        let username = self.username.map_or_else(|| ask("Username", true), Ok)?;
        let password = match self.password {
            Some(password) => {
                output::hint("other users can see a password on the command line; use --password-stdin");
                password
            }
            None if self.password_stdin => read_secret()?,
            None => ask("Password", false)?,
        };
        if username.trim().is_empty() || password.is_empty() {
            return Err(Failure::new("neither the user's name nor the password may be empty"));
        }
        match app.registry()?.login(&self.server, username.trim(), &password) {
            Ok(SavedIn::File(path)) => output::hint(format_args!(
                "the login is saved unencrypted in {}; a credential helper would keep it safer",
                path.display()
            )),
            Ok(SavedIn::Helper(_)) => {}
            // Its usual hint is to log in.
            Err(denied @ overply_registry::Error::Denied { .. }) => {
                return Err(Failure::new(denied.to_string()).hint("check the user's name and the password"));
            }
            Err(error) => return Err(error.into()),
        }
        output::line("Login Succeeded")
    }
}

fn read_secret() -> Result<String, Failure> {
    let mut text = String::new();
    io::stdin()
        .take(MAX_SECRET_BYTES)
        .read_to_string(&mut text)
        .map_err(|error| Failure::from(error).context("cannot read the password"))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
}

fn ask(question: &str, echo: bool) -> Result<String, Failure> {
    let input = io::stdin();
    if !input.is_terminal() {
        return Err(Failure::new("cannot ask for a login without a terminal")
            .hint("give --username and --password-stdin"));
    }
    let before = termios::tcgetattr(&input)?;
    let interrupt = before.special_codes[SpecialCodeIndex::VINTR];
    // Ctrl-C ends the line in place of the process, so that the echo always comes back.
    let mut during = before.clone();
    during.local_modes.remove(LocalModes::ISIG);
    during.local_modes.set(LocalModes::ECHO, echo);
    during.local_modes.insert(LocalModes::ECHONL | LocalModes::ICANON);
    during.special_codes[SpecialCodeIndex::VEOL] = interrupt;
    termios::tcsetattr(&input, OptionalActions::Now, &during)?;
    output::progress(&format!("{question}: "));
    let mut line = [0; LINE_BYTES];
    let count = rustix::io::read(&input, &mut line);
    termios::tcsetattr(&input, OptionalActions::Now, &before)?;
    match line[..count?].strip_suffix(b"\n") {
        Some(answer) => Ok(String::from_utf8_lossy(answer).into_owned()),
        None => {
            output::status("");
            Err(Failure::new("the login was cancelled").exit_code(INTERRUPTED))
        }
    }
}
