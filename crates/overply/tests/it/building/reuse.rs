//! `--reuse-steps`.

use std::fs;

use overply_testkit::{Need, Registry, Unpacked, require};

use super::Events;
use crate::sandbox::{Sandbox, can_build};

const FLAG: &str = "--reuse-steps";
const UNIQUE: &str = "cat /proc/sys/kernel/random/uuid";

fn project() -> Option<Sandbox> {
    (can_build() && require(&[Need::Path("/dev/fuse")])).then(|| {
        let sandbox = Sandbox::new().with_env("OVERPLY_POOL", "off");
        sandbox.shell("mkdir plugins src out; echo 1 >needs; echo 1 >src/main; echo 1 >README");
        sandbox
    })
}

fn dockerfile() -> String {
    format!(
        "FROM base AS app\nARG FRESH\nCOPY . /app\n\
         RUN cd /app; {{ cat needs; echo plugins/*; test -e optional; {UNIQUE}; }} >out/made\n"
    )
}

impl Events {
    fn has_run(&self) -> bool {
        self.ran().iter().any(|text| text.starts_with("RUN"))
    }
}

impl Sandbox {
    fn edit_and_build(&self, script: &str, dockerfile: &str, args: &[&str]) -> Events {
        self.shell(script);
        self.build_events(dockerfile, &[args, &[FLAG]].concat())
    }
}

#[test]
fn reuse_says_why_a_step_runs_or_does_not() {
    let Some(sandbox) = project() else { return };
    let build = |script| sandbox.edit_and_build(script, &dockerfile(), &[]);
    assert!(build("").has_run());
    let events = build("echo 2 >README; rm src/main; touch src/new needs");
    assert_eq!((events.reuses(), events.has_run()), (vec!["none of the 3 changed files was read"], false));
    for (script, reason) in [
        ("echo 2 >needs", "it read /app/needs, which changed its content"),
        ("chmod 600 needs", "it read /app/needs, which changed its mode (0644 to 0600)"),
        ("touch plugins/new", "it listed /app/plugins, and /app/plugins/new is new"),
        ("touch optional", "it looked for /app/optional, which is new"),
        ("touch out/made", "it looked for /app/out/made, which is new"),
    ] {
        let events = build(script);
        assert!(events.has_run() && events.misses().contains(&reason), "{:?}", events.misses());
    }
    for mode in ["plain", "tty"] {
        sandbox.write("README", mode);
        let text = sandbox.build(&dockerfile(), &[FLAG, "--progress", mode]).succeeds().stderr;
        assert!(text.contains("reused: the only changed file was not read"), "{text}");
    }
}

#[test]
fn reuse_is_only_for_those_who_ask() {
    let Some(sandbox) = project() else { return };
    let text = dockerfile() + "RUN cp /app/out/made /copy\nFROM scratch\nCOPY --from=app /copy /\n";
    let made = |args: &[&str]| sandbox.build_files(&text, args).read("copy");
    let [to, from] = ["to=type=local,dest", "from=type=local,src"]
        .map(|flag| format!("--cache-{flag}={}", sandbox.path("cache").display()));
    let first = made(&[FLAG]);
    assert_eq!(made(&[]), first);
    sandbox.write("README", "2");
    assert_eq!(made(&[FLAG, &to]), first);
    assert_ne!(made(&[&from, "--store", sandbox.path("other").to_str().unwrap()]), first);
    assert_ne!(made(&[]), first);

    let mut seen = vec![first];
    for force in ["--no-cache", "--no-cache-filter=app", "--build-arg=FRESH=1"] {
        sandbox.write("README", force);
        let forced = made(&[FLAG, force]);
        assert!(!seen.contains(&forced), "{force}");
        seen.push(forced);
    }
    made(&["--no-cache"]);
    sandbox.write("README", "3");
    assert!(!seen.contains(&made(&[FLAG])));
}

#[test]
fn reuse_keeps_the_layer_through_the_store_and_a_registry() {
    let Some(sandbox) = project().filter(|_| require(&[Need::Registry])) else { return };
    let (registry, archive) = (Registry::start(), sandbox.path("image.tar"));
    let cache = format!("type=registry,ref={}/cache", registry.address());
    let flags = [format!("--cache-from={cache}"), format!("--cache-to={cache}")];
    let output = format!("type=oci,dest={}", archive.display());
    let mut layers = Vec::new();
    for (number, store) in ["one", "one", "two", "three"].into_iter().enumerate() {
        let script = format!("echo {number} >README; find . -exec touch -d @{number}000 {{}} +");
        let store = format!("--store={}", sandbox.path(store).display());
        let events =
            sandbox.edit_and_build(&script, &dockerfile(), &[&flags[0], &flags[1], &store, "-o", &output]);
        assert_eq!(events.has_run(), number == 0, "{:?}", events.misses());
        let image = Unpacked::new(&archive);
        assert_eq!(image.read("app/README"), format!("{number}\n"));
        layers.push(image.manifest["layers"][2]["digest"].as_str().unwrap().to_owned());
    }
    assert!(layers.iter().all(|layer| *layer == layers[0]), "{layers:?}");
}

#[test]
fn reuse_moves_what_is_there_now_and_survives_collection() {
    let Some(sandbox) = project() else { return };
    let text = "FROM base\nCOPY . /app\nRUN mv /app/src /moved && chmod 700 /moved && mkdir /app/src && rm /app/needs\n";
    sandbox.edit_and_build("", text, &[]);
    assert!(!sandbox.edit_and_build("echo 2 >src/main; echo 3 >src/new", text, &["-t", "app"]).has_run());
    let image = sandbox.build_and_unpack(text, &[FLAG]);
    assert_eq!([image.read("moved/main"), image.read("moved/new")], ["2\n", "3\n"]);
    sandbox.run(&["system", "prune", "--force"]).succeeds();
    sandbox.run(&["check"]).succeeds();
    let script = "cat /moved/*; stat -c %a /moved; ls /app/src /app/needs";
    for engine in ["--engine=overlay", "--engine=fuse"] {
        assert_eq!(
            sandbox.run(&[engine, "run", "--rm", "app", "sh", "-c", script]).stdout,
            "2\n3\n700\n/app/src:\n"
        );
    }
}

#[test]
fn reuse_minds_mounts_links_and_repeated_commands() {
    let Some(sandbox) = project() else { return };
    let text = "FROM base\nCOPY . /app\nRUN --mount=source=src,target=/src cat /src/main; stat -c %h /app/needs\n\
                RUN echo twice\nRUN echo twice\n";
    let build = |script| sandbox.edit_and_build(script, text, &[]);
    assert_eq!(build("ln needs second").printed(), ["1", "2", "twice", "twice"]);
    assert_eq!(build("echo 2 >README").reuses().len(), 3);
    assert_eq!(build("ln needs third").printed(), ["1", "3"]);
    let events = build("echo 2 >src/main");
    assert_eq!(events.printed(), ["2", "3"]);
    assert!(events.misses()[1].ends_with("src/main changed its content"), "{:?}", events.misses());
}

#[test]
fn reuse_minds_what_an_earlier_command_passes_on_unseen() {
    let Some(sandbox) = project() else { return };
    let text = "FROM base\nCOPY . /app\nRUN --mount=type=cache,target=/c cp /app/needs /c/built\n\
                RUN --mount=type=cache,target=/c cp /c/built /binary\nRUN echo touched; touch /app/src/main\n\
                RUN echo removed; rm -r /app/out; chmod 700 /app/src/main\n";
    let build = |script| sandbox.edit_and_build(script, text, &[]);
    build("");
    assert_eq!(build("echo 2 >README").reuses().len(), 4);
    for content in ["2\n", "1\n"] {
        sandbox.write("needs", content);
        let events = build("echo more >>README");
        assert_eq!(events.printed().contains(&"touched"), content == "2\n");
        assert!(!events.printed().contains(&"removed"));
        assert_eq!(sandbox.build_files(text, &[FLAG]).read("binary"), content);
    }
}

#[test]
fn reuse_of_a_move_keeps_a_hard_link_whole() {
    let Some(sandbox) = project() else { return };
    let text = "FROM base\nCOPY . /app\nWORKDIR /app\nRUN cp needs src/a; ln src/a out/b\nRUN mv src moved\n\
                RUN cat needs; test moved/a -ef out/b\n";
    sandbox.edit_and_build("", text, &[]);
    assert_eq!(sandbox.edit_and_build("echo 2 >needs", text, &[]).reuses().len(), 1);
}

#[test]
fn reuse_prefers_the_latest_run_and_spares_a_stage_of_a_minimal_cache() {
    let Some(sandbox) = project() else { return };
    let text = dockerfile() + "FROM scratch\nCOPY --from=app /app/out/made /\n";
    let [cache, other, third] =
        ["cache", "other", "third"].map(|name| sandbox.path(name).display().to_string());
    let (to, from) =
        (format!("--cache-to=type=local,dest={cache}"), format!("--cache-from=type=local,src={cache}"));
    let made = |args: &[&str]| sandbox.build_files(&text, &[args, &[FLAG]].concat()).read("made");
    made(&[]);
    let refreshed = made(&["--no-cache", "--store", &other, &format!("{to},mode=max")]);
    sandbox.write("README", "2");
    assert_eq!(made(&[&from, &to]), refreshed);
    assert_eq!(made(&[&from, "--store", &third]), refreshed);
}

#[test]
fn reuse_takes_a_damaged_record_for_a_miss() {
    let Some(sandbox) = project() else { return };
    let [cache, other] = ["cache", "other"].map(|name| sandbox.path(name).display().to_string());
    let to = format!("--cache-to=type=local,dest={cache},compression=uncompressed");
    sandbox.edit_and_build("", &dockerfile(), &[&to]);
    let files = sandbox.shell(&format!("grep -rla 'overply observations 1' {cache} ../store/blobs"));
    assert!(files.lines().count() >= 2);
    for file in files.lines().map(|file| sandbox.context().join(file)) {
        let length = fs::read(&file).unwrap().len();
        fs::write(&file, vec![7; length]).unwrap();
    }
    assert!(sandbox.edit_and_build("echo 2 >README", &dockerfile(), &[]).has_run());
    assert!(!sandbox.edit_and_build("echo 3 >README", &dockerfile(), &[]).has_run());
    let flags = [&format!("--cache-from=type=local,src={cache}"), "--store", &other];
    assert!(sandbox.edit_and_build("", &dockerfile(), &flags).has_run());
}

#[test]
fn reuse_says_once_that_an_engine_cannot_observe() {
    let Some(sandbox) = project() else { return };
    let sandbox = sandbox.with_env("OVERPLY_REUSE_STEPS", "1");
    let events = sandbox.build_events("FROM base\nRUN true\nRUN touch /made\n", &["--engine=overlay"]);
    let warnings = Vec::from_iter(events.named("warning").map(|event| &event["message"]));
    assert_eq!(warnings, ["no step is reused: only the fuse engine can observe what a step reads"]);
    assert_eq!(events.ran().len(), 2);
}
