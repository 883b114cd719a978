//! The commands that list, name and move images.

mod filter;
mod history;
mod list;
mod load;
mod login;
mod logout;
pub mod pull;
mod push;
mod rmi;
mod save;
mod style;
mod tag;

use std::process::ExitCode;

use crate::app::App;
use crate::failure::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    Images(list::Images),
    History(history::History),
    Tag(tag::Tag),
    Rmi(rmi::Rmi),
    Load(load::Load),
    Save(save::Save),
    Pull(pull::Pull),
    Push(push::Push),
    Login(login::Login),
    Logout(logout::Logout),
}

impl Command {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        match self {
            Self::Images(command) => command.run(app)?,
            Self::History(command) => command.run(app)?,
            Self::Tag(command) => command.run(app)?,
            Self::Rmi(command) => return command.run(app),
            Self::Load(command) => command.run(app)?,
            Self::Save(command) => command.run(app)?,
            Self::Pull(command) => command.run(app)?,
            Self::Push(command) => command.run(app)?,
            Self::Login(command) => command.run(app)?,
            Self::Logout(command) => command.run(app)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
