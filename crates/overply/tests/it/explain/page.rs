//! The HTML report, in Chromium.

use std::process::Command;

use overply_testkit::{Need, require, stdout_of};
use serde_json::{Value, json};

use super::fixture::*;
use crate::sandbox::Sandbox;

/// Loads the report unchanged in a frame, runs STEPS against it, and writes their result into its own body.
const DRIVER: &str = r#"<!doctype html><meta charset="utf-8"><body><script>
const frame = Object.assign(document.createElement("iframe"), { src: "report.html", width: 1200, height: 900 });
frame.onload = () => {
  const page = frame.contentDocument;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const texts = (selector) => all(selector).map((node) => node.textContent);
  const click = (selector, text) => all(selector).find((node) => node.textContent.includes(text)).click();
  const names = () => texts('#listing .clip');
  let result;
  try { result = (() => { STEPS })(); } catch (error) { result = `${error}`; }
  const bytes = new TextEncoder().encode(JSON.stringify(result));
  document.body.textContent = `@${bytes.join(",")}@`;
};
document.body.append(frame);
</script>"#;

fn browse(sandbox: &Sandbox, steps: &str) -> Value {
    sandbox.run(&["explain", "--html", "report.html", ARCHIVE]).succeeds();
    let driver = sandbox.write("driver.html", DRIVER.replace("STEPS", steps));
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]);
    chromium.args(["--disable-background-networking", "--disable-component-update"]);
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files", "--dump-dom"]);
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", sandbox.path("profile").display()))
        .env("HOME", sandbox.path("home"));
    let dom = stdout_of(chromium.arg(driver));
    let bytes: Vec<u8> =
        dom.split('@').nth(1).unwrap().split(',').map(|byte| byte.parse().expect(&dom)).collect();
    serde_json::from_slice(&bytes).unwrap()
}

#[test]
fn hostile_names_stay_text() {
    if !require(&[Need::Program("chromium")]) {
        return;
    }
    let markup = "<img src=x onerror=alert(1)>\"'&amp;";
    let instruction = "RUN </script><script>alert(1)</script><!--{{script}}";
    let names = [
        markup.as_bytes(),
        b"<!--<script>",
        b"{{data}}$&",
        b"__proto__",
        b"a\nb\xff",
        "\u{202e}gpj".as_bytes(),
    ];
    let mut files: Vec<_> =
        names.iter().zip(1..).map(|(name, n)| file([b"</script>/", *name].concat(), 1000 - n, 1)).collect();
    files.push(file("live", 500, 2));
    let sandbox = holding(image(&[("COPY", files), (instruction, vec![delete("<")])]));
    let steps = "const top = names();
        click('#treemap .tile', 'script>/');
        return { top, inside: names(), trail: texts('#trail button'), instructions: texts('#layers code'),
            elements: all('img, script').length, fetched: frame.contentWindow.performance.getEntriesByType('resource') };";
    let expected = json!({
        "top": ["</script>/", "live"],
        "inside": [markup, "<!--<script>", "{{data}}$&", "__proto__", "a\\u{a}b\u{fffd}", "\\u{202e}gpj"],
        "trail": ["(root) /", "</", "script>/"],
        "instructions": ["COPY", instruction],
        "elements": 2,
        "fetched": [],
    });
    assert_eq!(browse(&sandbox, steps), expected);
}

#[test]
fn four_hundred_thousand_files_make_a_small_page() {
    if !require(&[Need::Program("chromium")]) {
        return;
    }
    let flat = (0..200_000).map(|n| file(format!("f/{n}"), 1, 1)).collect();
    let nested = (0..200_000).map(|n| file(format!("n/{}/{}", n / 100, n % 100), 2, 2));
    let sandbox =
        holding(image(&[("COPY", flat), ("RUN", [delete("f")].into_iter().chain(nested).collect())]));
    let steps = "const scopes = texts('#scope');
        const note = () => scopes.push(...texts('#scope'));
        click('#listing .row', 'f/'); note();
        const [last, isSmall] = [names().pop(), all('*').length < 5000];
        click('#layers .row', 'RUN'); note();
        click('#layers .row', 'RUN'); all('#dead-only')[0].click(); note();
        return { summary: texts('#summary')[0], scopes, last, isSmall };";
    let expected = json!({
        "summary": "600 kB of 600 kB (100.0%) is dead weight, in 2 layers with 400,000 files.",
        "scopes": ["600 kB in all layers", "200 kB in all layers", "400 kB in layer 2", "600 kB in all layers"],
        "last": "(199,800 smaller)",
        "isSmall": true,
    });
    assert_eq!(browse(&sandbox, steps), expected);
}
