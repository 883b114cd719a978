//! Further commands in a running container.

use std::path::Path;

use overply_runtime::{Cancel, Spec, Stdio};

use crate::control::Request;
use crate::{Containers, Error, Result, environment};

/// Whatever is left empty comes from the container.
#[derive(Clone, Debug, Default)]
pub struct ExecOptions {
    pub argv: Vec<String>,
    /// `NAME=value`, or a bare name for our own value.
    pub env: Vec<String>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
    pub terminal: bool,
    pub interactive: bool,
    /// Return once the command has started, and drop its output.
    pub detach: bool,
}

impl Containers<'_> {
    /// Runs the command on this process's input and output, and gives its exit code.
    pub fn exec(&self, name: &str, options: ExecOptions) -> Result<u8> {
        let container = self.find(name)?;
        let first = self.spec(&container, Path::new("/"));
        let cwd = match options.working_dir.filter(|directory| !directory.is_empty()) {
            Some(relative) if !relative.starts_with('/') => return Err(Error::RelativeDirectory(relative)),
            given => given.map_or(first.cwd.clone(), Into::into),
        };
        let spec = Spec {
            argv: options.argv,
            env: environment::merge(&first.env, &options.env)?,
            cwd,
            user: options.user.filter(|user| !user.is_empty()).unwrap_or(container.user.clone()),
            ..first
        };
        let connection = self.connect_running(&container, Request::Exec)?;
        if options.detach {
            return Ok(overply_runtime::join_detached(connection, &spec).map(|()| 0)?);
        }
        let stdin = options.interactive;
        let stdio = if options.terminal { Stdio::Terminal { stdin } } else { Stdio::Inherit { stdin } };
        Ok(overply_runtime::join(connection, &spec, stdio, &Cancel::default(), &mut |_| {})?.code())
    }
}
