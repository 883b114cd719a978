//! A build as a terminal shows it.

use std::process::Command;
use std::time::{Duration, Instant};

use overply_testkit::{Need, require};
use unicode_width::UnicodeWidthStr;

use crate::sandbox::{Outcome, Sandbox, can_build};

#[test]
fn the_table_fits_80_columns_and_a_first_build_has_no_misses() {
    if !can_build() {
        return;
    }
    let long = "日本語\u{202e}".repeat(20);
    let dockerfile = format!(
        "FROM base AS a\nRUN mkdir /d && seq 9 | tee /d/a /b /c /e >/{long:.9}\n\
         RUN mv /d /f && chmod 600 /b && echo >>/c && rm /e && echo >/g # {long}\nFROM base\nCOPY --from=a /f /f\n"
    );
    let stderr = Sandbox::new().build(&dockerfile, &[]).succeeds().stderr;
    let (steps, table) = stderr.split_once("\nSTEP").unwrap();
    assert!(!steps.contains("cache miss"), "{steps}");
    assert!(table.lines().all(|line| line.width() <= 80), "{table}");
    assert!(
        ["added", "moved", "metadata", "copied up", "deleted"].iter().all(|word| table.contains(word)),
        "{table}"
    );
}

/// A private tmux, which wraps its lines anew when it is resized.
struct Tmux<'a>(&'a Sandbox);

impl Tmux<'_> {
    fn command(&self) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(self.0.path("tmux"));
        tmux
    }

    fn run(&self, args: &[&str]) -> String {
        Outcome::of(self.command().args(args)).succeeds().stdout
    }

    /// The screen and its history, once `is_ready` with them.
    fn screen(&self, is_ready: impl Fn(&str) -> bool) -> String {
        let start = Instant::now();
        loop {
            let screen = self.run(&["capture-pane", "-p", "-J", "-S", "-"]);
            if is_ready(&screen) {
                return screen;
            }
            assert!(start.elapsed() < Duration::from_secs(120), "{screen}");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        Outcome::of(self.command().arg("kill-server"));
    }
}

#[test]
fn a_resized_window_keeps_no_stale_line() {
    if !can_build() || !require(&[Need::Program("tmux")]) {
        return;
    }
    let sandbox = Sandbox::new();
    let build =
        sandbox.build_command(&format!("FROM base\nRUN seq 1; sleep 600 # {}end\n", "words ".repeat(15)));
    let tmux = Tmux(&sandbox);
    let mut start = tmux.command();
    start.args(["new-session", "-d", "-x", "160", "-y", "20", "-c"]).arg(sandbox.context());
    start.envs(build.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("LANG", "C.UTF-8");
    Outcome::of(start.arg(build.get_program()).args(build.get_args()).arg(".")).succeeds();

    let clocks = |screen: &str| -> Vec<String> {
        screen.lines().filter(|line| line.contains("s  [")).map(|line| line.trim_end().to_owned()).collect()
    };
    tmux.screen(|screen| screen.contains("| 1") && !clocks(screen).is_empty());
    // The window is dragged narrower and back, with the lines near its top.
    for width in [140, 120, 100, 80, 70, 60, 50, 40, 160] {
        tmux.run(&["resize-window", "-x", &width.to_string()]);
        std::thread::sleep(Duration::from_millis(150));
        let fits = |line: &String| (width.min(80) / 2..width).contains(&line.width());
        let screen = tmux.screen(|screen| clocks(screen).last().is_some_and(fits));
        assert!(clocks(&screen).len() == 1 && screen.contains("| 1"), "{screen}");
    }
}
