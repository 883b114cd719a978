//! Running a command with no container: on this process's own root, and in its namespaces.

use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use crate::bare_helper::end_children;
use crate::cancel::{Cancel, hang_up};
use crate::error::{Context, Error, Result};
use crate::helper::ORIGINAL_OPEN_FILES;
use crate::protocol::{self, BARE_HELPER_NAME, Request};
use crate::relay::{Link, Stdio};
use crate::spec::{Exit, Spec};

/// A helper that waits for one command. It has loaded its libraries, so the root's files may then be replaced.
pub struct BareRunner {
    helper: Child,
    link: Link,
    outputs: Option<[PipeReader; 2]>,
    cancel: Cancel,
}

impl BareRunner {
    pub fn start(cancel: &Cancel) -> Result<Self> {
        // If the command kills the helper, its processes become ours.
        rustix::process::set_child_subreaper(Some(rustix::process::getpid())).cannot("adopt orphans")?;
        let (socket, helper_socket) = UnixStream::pair().cannot("create a socket")?;
        let pipe = || io::pipe().cannot("create a pipe");
        let ((stdout, helper_stdout), (stderr, helper_stderr)) = (pipe()?, pipe()?);
        let helper = Command::new("/proc/self/exe")
            .arg0(BARE_HELPER_NAME)
            .env_clear()
            .process_group(0)
            .stdin(OwnedFd::from(helper_socket))
            .stdout(helper_stdout)
            .stderr(helper_stderr)
            .spawn()
            .cannot("start a helper process")?;
        let (link, outputs) = (Link::new(socket, cancel), Some([stdout, stderr]));
        let runner = Self { helper, link, outputs, cancel: cancel.clone() };
        (&*runner.link.socket).read_exact(&mut [0]).cannot("start a helper process")?;
        Ok(runner)
    }

    /// Of `spec`, only the command, its variables, directory, user and ulimits count. Afterwards no process
    /// of it remains.
    pub fn run(mut self, spec: Spec, stdio: Stdio<'_>) -> Result<Exit> {
        let open_files = ORIGINAL_OPEN_FILES.get().copied().flatten();
        let request = Request { spec, terminal: None, open_files, is_detached: false };
        protocol::send_request(&self.link.socket, &request, None)
            .cannot("describe the command to its helper")?;
        self.cancel.watch(&self.link.socket);
        let (outputs, link, helper) = (self.outputs.take(), &self.link, &mut self.helper);
        let report = std::thread::scope(|scope| {
            // Orphans would hold the pipes open.
            link.spawn(scope, || {
                helper.wait().is_ok_and(|status| status.success()) || end_children().is_ok()
            });
            let report = outputs.map_or(Ok(None), |outputs| link.relay(outputs, stdio, drop, &mut |_| {}));
            hang_up(&link.socket);
            report
        });
        if self.cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        let lost = || Err(Error::AfterStart("the command was lost: its helper process was killed".into()));
        report.cannot("pass on the command's output").map_err(Error::after_start)?.unwrap_or_else(lost)
    }
}

impl Drop for BareRunner {
    fn drop(&mut self) {
        hang_up(&self.link.socket);
        // It fails only if the helper has been waited for.
        let _ = self.helper.wait();
    }
}
