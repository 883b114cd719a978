//! `overply serve`.

use std::path::PathBuf;
use std::process::ExitCode;

use overply_builder::{ContainerExecutor, Session};
use overply_serve::{Address, TlsFiles, Worker};

use super::building::cache_flags::CacheFlags;
use crate::app::App;
use crate::failure::Failure;
use crate::output;

const EXAMPLES: &str = "Example:
  overply serve --addr unix:///run/overply.sock &
  docker buildx create --use --name overply --driver remote unix:///run/overply.sock";

/// Build for docker buildx, Compose and buildctl, through BuildKit's API
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Serve {
    /// Where to listen: unix://PATH, or tcp://HOST:PORT with the three TLS files
    #[arg(long, required = true, value_name = "ADDRESS")]
    addr: Vec<Address>,
    /// The authority whose certificates clients must have
    #[arg(long, value_name = "FILE", requires_all = ["tlscert", "tlskey"])]
    tlscacert: Option<PathBuf>,
    /// The server's certificate
    #[arg(long, value_name = "FILE", requires = "tlscacert")]
    tlscert: Option<PathBuf>,
    /// The server's key
    #[arg(long, value_name = "FILE", requires = "tlscacert")]
    tlskey: Option<PathBuf>,
    #[command(flatten)]
    cache: CacheFlags,
}

impl Serve {
    pub fn run(self, app: &App) -> Result<ExitCode, Failure> {
        let store = app.store()?.clone();
        let session = Session::new(store.clone(), app.registry()?.clone(), ContainerExecutor::default());
        let tls = self.tlscacert.zip(self.tlscert).zip(self.tlskey);
        let tls = tls.map(|((authority, certificate), key)| TlsFiles { authority, certificate, key });
        let listening =
            || self.addr.iter().for_each(|address| output::status(format_args!("Listening on {address}")));
        let (cache_limit, reuse_steps) = (self.cache.cache_limit.0, self.cache.reuses_steps());
        let worker = Worker { session, store, cache_limit, reuse_steps };
        overply_serve::serve(worker, &self.addr, tls.as_ref(), listening)?;
        Ok(ExitCode::SUCCESS)
    }
}
