//! `commit --change`: Dockerfile instructions applied to a configuration, by the builder's own rules.

use overply_image::{ContainerConfig, ImageConfig, Platform, Reference};
use overply_plan::{Options, ResolveError, Resolved, Resolver, SourceId};

use crate::{Error, Result};

/// Those that Docker allows. None of them needs a filesystem.
const ALLOWED: &str = "CMD ENTRYPOINT ENV EXPOSE HEALTHCHECK LABEL ONBUILD STOPSIGNAL USER VOLUME WORKDIR";

struct Base<'a>(&'a ImageConfig);

impl Resolver for Base<'_> {
    fn image(&mut self, _: &Reference, _: &Platform) -> std::result::Result<Resolved, ResolveError> {
        Ok(Resolved { id: SourceId(0), config: Some(self.0.clone()) })
    }
}

pub(crate) fn apply(config: &mut ImageConfig, change: &str) -> Result<()> {
    let bad = |reason: String| Error::BadChange { change: change.to_owned(), reason };
    let keyword = change.split_whitespace().next().unwrap_or_default().to_ascii_uppercase();
    if !ALLOWED.split(' ').any(|allowed| allowed == keyword) || change.trim().contains('\n') {
        return Err(bad(format!("it must be one line, and one of {ALLOWED}")));
    }
    // FROM would run the image's triggers, and ENTRYPOINT would clear its command.
    let (mut triggers, cmd) = (std::mem::take(&mut config.config.on_build), config.config.cmd.clone());
    let dockerfile =
        overply_dockerfile::parse(&format!("FROM base\n{change}")).map_err(|e| bad(e.to_string()))?;
    let plan = overply_plan::plan(&dockerfile, &Options::new(config.platform()), &mut Base(config));
    let stage = plan.map_err(|error| bad(error.to_string()))?.stages.pop();
    let changed = stage.map(|stage| stage.config.config).unwrap_or_default();
    triggers.extend(changed.on_build.clone());
    let cmd = if keyword == "CMD" { changed.cmd.clone() } else { cmd };
    config.config = ContainerConfig { on_build: triggers, cmd, ..changed };
    Ok(())
}
