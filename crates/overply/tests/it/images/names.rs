//! `images`, `history`, `tag` and `rmi`.

use overply_image::{Export, History, Image};
use overply_testkit::{BaseImage, Need, require};
use serde_json::json;

use super::fixture::{count, image, image_with, listed, load, open_sandbox, tags};
use crate::sandbox::Outcome;

#[test]
fn images_are_listed_newest_first_and_filtered() {
    let sandbox = open_sandbox();
    assert_eq!(listed(&sandbox, &[]).len(), 0);
    let made = |file, year: u32| {
        image_with(&[file], |config| {
            config.created = Some(format!("{year}-01-01T00:00:00Z"));
            config.config.labels.insert("year".into(), year.to_string());
        })
    };
    let (new, old, nameless) = (made("a", 2020), made("b", 2010), image(&["c"]));
    load(&sandbox, &["app:2", "example.com/team/app"], &[&new]);
    load(&sandbox, &["app:1"], &[&old]);
    load(&sandbox, &[], &[&nameless]);
    let ids = [&new, &old, &nameless].map(|image| image.id().short() + "\n").concat();
    assert_eq!(sandbox.run(&["images", "-q"]).succeeds().stdout, ids);
    let table = sandbox.run(&["images"]).succeeds().stdout;
    assert_eq!((table.lines().count(), table.matches("years ago").count()), (5, 3), "{table}");
    assert!(table.lines().last().unwrap().starts_with("<none>"), "{table}");
    assert_eq!(listed(&sandbox, &["-f", "dangling=true"])[0]["id"], json!(nameless.id()));
    assert_eq!(tags(&sandbox, &["app"]), ["app:1", "app:2"]);
    assert_eq!(tags(&sandbox, &["*/*/a*:latest"]), ["example.com/team/app:latest"]);
    assert_eq!(tags(&sandbox, &["-f", "label=year=2010"]), ["app:1"]);
    assert_eq!(tags(&sandbox, &["-f", "before=app:2"]), ["app:1"]);
    assert_eq!(tags(&sandbox, &["-f", "since=app:1", "app"]), ["app:2"]);
    let names = sandbox.run(&["images", "--format", "{{.Repository}}:{{.Tag}}", "app"]).succeeds().stdout;
    assert_eq!(names, "app:2\napp:1\n");
    sandbox.run(&["images", "-f", "colour=red"]).fails_with(&["colour=red", "dangling="]);
}

#[test]
fn history_pairs_steps_with_layers_and_escapes_what_steers_a_terminal() {
    let sandbox = open_sandbox();
    let nasty = "\x1b[2J\u{9b}\u{202e}";
    let image = image_with(&["a", "b"], |config| {
        let (created_by, comment) = (format!("ENV {nasty}"), nasty.into());
        config.history[1] = History { created_by, comment, empty_layer: true, ..History::default() };
        config.config.labels.insert(nasty.into(), nasty.into());
        config.created = Some(nasty.into());
        config.variant = Some(nasty.into());
    });
    load(&sandbox, &["app"], &[&image]);
    let steps = sandbox.run(&["history", "--json", "app"]).succeeds().json();
    let column =
        |name: &str| steps.as_array().unwrap().iter().map(|step| step[name].clone()).collect::<Vec<_>>();
    assert_eq!(column("layer"), [json!(image.diff_ids()[1]), json!(null), json!(image.diff_ids()[0])]);
    assert_eq!(column("created_by"), ["", &format!("ENV {nasty}"), "COPY a /"]);
    assert_eq!(column("size")[2], image.layers()[0].size);
    for command in
        ["history app", "history app --no-trunc -H=false", "history app --json", "images", "images --json"]
    {
        let text = sandbox.run(&command.split(' ').collect::<Vec<_>>()).succeeds().stdout;
        assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']), "{command}: {text:?}");
    }
    assert!(!sandbox.run(&["history", nasty]).fails_with(&["invalid image name"]).stderr.contains('\x1b'));
    sandbox.run(&["history", "absent"]).fails_with(&["no such image: absent"]);
}

#[test]
fn an_image_goes_with_its_last_name_and_frees_what_only_it_held() {
    let sandbox = open_sandbox();
    let (base, app) = (image(&["a"]), image(&["a", "b", "c"]));
    load(&sandbox, &["base"], &[&base]);
    let held = || (count(&sandbox, "blobs/sha256"), count(&sandbox, "data/snapshots"));
    let by_base = held();
    load(&sandbox, &["app"], &[&app]);
    assert_eq!(held().1, by_base.1 + 2);
    sandbox.run(&["tag", &app.id().short(), "app:copy"]).succeeds();
    sandbox.run(&["tag", "app", &format!("app@{}", app.id())]).fails_with(&["no digest"]);
    sandbox.run(&["rmi", &app.id().short()]).fails_with(&["app:copy, app:latest", "--force"]);
    assert_eq!(sandbox.run(&["rmi", "app"]).succeeds().stdout, "Untagged: app:latest\n");
    let removed =
        sandbox.run(&["rmi", "--json", "absent", "app:copy"]).fails_with(&["no such image: absent"]);
    assert_eq!(removed.json(), json!({"untagged": ["app:copy"], "deleted": [app.id()]}));
    assert_eq!(held(), by_base);
    sandbox.run(&["tag", "base", "other"]).succeeds();
    sandbox.run(&["rmi", "-f", "absent", &base.id().to_string()]).succeeds();
    assert_eq!((listed(&sandbox, &[]).len(), held()), (0, (0, 0)));
}

#[test]
fn an_image_outlives_its_containers() {
    if !require(&[Need::Root, Need::BaseImage]) {
        return;
    }
    let sandbox = open_sandbox();
    sandbox.run(&["load", "-i", BaseImage::busybox().archive().to_str().unwrap()]).succeeds();
    let id = listed(&sandbox, &[])[0]["id"].as_str().unwrap().to_owned();
    sandbox.run(&["run", "--name", "user", "base", "echo", "here"]).succeeds();
    sandbox.run(&["rmi", "base"]).fails_with(&["container user", "overply rm user"]);
    assert_eq!(sandbox.run(&["rmi", "-f", "base"]).succeeds().stdout, "Untagged: base:latest\n");
    sandbox.run(&["rmi", "-f", &id]).fails_with(&["container user"]);
    assert_eq!(sandbox.run(&["start", "-a", "user"]).succeeds().stdout, "here\n");
    sandbox.run(&["rm", "user"]).succeeds();
    sandbox.run(&["rmi", &id]).succeeds();
    assert_eq!(count(&sandbox, "data/snapshots"), 0);
}

#[test]
fn hundreds_of_images_come_and_go_in_one_command() {
    let sandbox = open_sandbox();
    let base = image(&["a"]);
    let numbered = |number: usize| {
        let mut config = base.config().clone();
        config.author = number.to_string();
        let image = Image::new(&config, base.layers().to_vec(), base.source().clone()).unwrap();
        Export::new(vec![format!("app:{number}").parse().unwrap()], vec![image])
    };
    overply_image::save_archive(&sandbox.context().join("all.tar"), &Vec::from_iter((0..300).map(numbered)))
        .unwrap();
    sandbox.run(&["load", "-i", "all.tar"]).succeeds();
    let names = tags(&sandbox, &[]);
    assert_eq!(names.len(), 300);
    // The second mention of a name finds it gone.
    let removed = Outcome::of(sandbox.command().args(["rmi", "--json", "app:7"]).args(names));
    assert_eq!(
        removed.fails_with(&["no such image: app:7"]).json()["deleted"].as_array().unwrap().len(),
        300
    );
    assert_eq!((count(&sandbox, "blobs/sha256"), count(&sandbox, "data/snapshots")), (0, 0));
}

#[test]
fn a_build_keeps_its_name_beside_rmi_and_prune() {
    if !require(&[Need::BaseImage]) {
        return;
    }
    let sandbox = open_sandbox();
    sandbox.write("file", "");
    let build =
        |name| sandbox.build_command("FROM scratch\nCOPY file /\n").args(["-q", "-t", name, "."]).output();
    for round in 0..10 {
        Outcome::from(build("first").unwrap()).succeeds();
        std::thread::scope(|scope| {
            scope.spawn(|| Outcome::from(build("second").unwrap()).succeeds());
            std::thread::sleep(std::time::Duration::from_millis(round * 3));
            sandbox.run(&["rmi", "first"]).succeeds();
            sandbox.run(&["prune", "-f"]).succeeds();
        });
        assert_eq!(tags(&sandbox, &[]), ["second:latest"]);
        sandbox.run(&["save", "-o", "whole.tar", "second"]).succeeds();
        sandbox.run(&["rmi", "second"]).succeeds();
    }
}
