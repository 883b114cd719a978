//! A container as the runtime sees it.

use std::path::Path;

use overply_runtime::Mount::{Bind, Tmpfs};
use overply_runtime::Spec;

use crate::{Container, Containers, Source};

impl Containers<'_> {
    pub(crate) fn spec(&self, container: &Container, root: &Path) -> Spec {
        let mounts = container.mounts.iter().map(|mount| {
            let (target, read_only) = (mount.target.clone().into(), mount.read_only);
            match &mount.source {
                Source::Bind { source } => Bind { source: source.clone(), target, read_only },
                Source::Volume { name, .. } => Bind { source: self.volume_path(name), target, read_only },
                Source::Tmpfs { options } => Tmpfs { target, options: options.clone() },
            }
        });
        Spec {
            env: [&[format!("HOSTNAME={}", container.hostname)], &container.env[..]].concat(),
            cwd: container.working_dir.clone().into(),
            user: container.user.clone(),
            hostname: container.hostname.clone(),
            like_docker_run: true,
            network: container.network,
            mounts: mounts.collect(),
            read_only: container.read_only,
            limits: container.limits.clone(),
            init: container.service.init,
            ..Spec::new(root, self.directory(&container.id), container.argv())
        }
    }
}
