//! What the layers hold in each of their three forms.

use overply_testkit::{BaseImage, Unpacked};

use crate::sandbox::{ENGINES, Sandbox, can_build};

const MOVE: &str = "FROM base\nCOPY tree /old\nENV A=b\nRUN mv /old /new\nRUN chown -R 5:6 /new\n";
const TREE_BYTES: u64 = 3_000_000;

fn sandbox_with_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p tree/sub; for n in 1 2 sub/3; do head -c 1000000 /dev/urandom > tree/$n; done");
    sandbox
}

fn own_bytes(image: &Unpacked) -> u64 {
    image.layers()[1..].iter().map(|blob| blob.metadata().unwrap().len()).sum()
}

#[test]
fn each_byte_is_shipped_once_unless_layers_are_kept() {
    if !can_build() {
        return;
    }
    let sandbox = sandbox_with_tree();
    let [pruned, kept, squashed] =
        [&[][..], &["--layers", "keep"], &["--squash"]].map(|args| sandbox.build_and_unpack(MOVE, args));
    let copies = |image| (own_bytes(image) / TREE_BYTES, image.layers().len());
    assert_eq!([&pruned, &kept, &squashed].map(copies), [(1, 4), (3, 4), (1, 2)]);
    for image in [&pruned, &squashed] {
        image.listing().assert_same(&kept.listing());
        assert_eq!(image.config["config"], kept.config["config"]);
        assert_eq!(image.manifest["layers"][0], kept.manifest["layers"][0]);
    }
    assert_eq!(pruned.config["history"], kept.config["history"]);
    let history = squashed.config["history"].as_array().unwrap();
    assert_eq!(history.iter().filter(|entry| entry["empty_layer"] != true).count(), 2);
    assert_eq!(sandbox.build_events(MOVE, &[]).image()["saved_bytes"], 2 * TREE_BYTES);
    assert!(sandbox.build(MOVE, &[]).succeeds().stderr.contains("left out 6.00 MB"));
}

#[test]
fn a_source_edit_leaves_the_large_layer_alone_on_every_engine() {
    let dockerfile =
        "FROM base\nCOPY tree /app/lib\nCOPY main /app/\nRUN mv /app /srv && chown -R 5:6 /srv\n";
    for engine in ENGINES.into_iter().filter(|_| can_build()) {
        let mut sandbox = sandbox_with_tree().with_env("OVERPLY_ENGINE", engine);
        sandbox.base = || BaseImage::with_programs(&["mv"]);
        let [first, second] = ["one", "two"].map(|source| {
            sandbox.write("main", source);
            sandbox.build_and_unpack(dockerfile, &[])
        });
        assert_eq!(first.manifest["layers"][1], second.manifest["layers"][1], "{engine}");
        let later: u64 = second.layers()[2..].iter().map(|blob| blob.metadata().unwrap().len()).sum();
        assert!(later < 2000, "{engine}: {later} bytes");
        second.listing().assert_same(&sandbox.build_and_unpack(dockerfile, &["--layers", "keep"]).listing());
    }
}

#[test]
fn a_layer_with_little_dead_weight_stays_as_it_is() {
    if !can_build() {
        return;
    }
    let sandbox = sandbox_with_tree();
    sandbox.write("tree/small", "x");
    let alone = sandbox.build_and_unpack("FROM base\nCOPY tree /t\n", &[]);
    let edited = sandbox.build_and_unpack("FROM base\nCOPY tree /t\nRUN rm /t/small\n", &[]);
    assert_eq!(edited.manifest["layers"][1], alone.manifest["layers"][1]);
}

#[test]
fn the_table_tells_a_move_from_a_copy() {
    if !can_build() {
        return;
    }
    for (engine, move_cost, chown_cost) in [
        ("overlay", "moved", "metadata_only"),
        ("fuse", "moved", "metadata_only"),
        ("classic", "added", "copied_up"),
    ] {
        let mut sandbox = sandbox_with_tree().with_env("OVERPLY_ENGINE", engine);
        sandbox.base = || BaseImage::with_programs(&["mv"]);
        let events = sandbox.build_events(MOVE, &[]);
        let costs: Vec<_> = events.named("step_finished").map(|step| &step["costs"]).collect();
        let bytes =
            [&costs[0]["added"], &costs[1][move_cost], &costs[2][chown_cost]].map(|sum| &sum["bytes"]);
        assert_eq!(bytes, [TREE_BYTES; 3], "{engine}: {costs:?}");
    }
}

#[test]
fn cold_builds_with_one_epoch_give_one_digest_on_any_engine_and_core_count() {
    if !can_build() {
        return;
    }
    let dockerfile = "FROM base\nWORKDIR /w\nCOPY f .\nCOPY <<EOF note\ntext\nEOF\nRUN seq 400000 > n; rm /bin/yes\nCMD x\n";
    let build = |engine: &str| {
        let sandbox =
            Sandbox::new().with_env("SOURCE_DATE_EPOCH", "1000000000").with_env("OVERPLY_ENGINE", engine);
        sandbox.write("f", "content");
        let threads = if engine == "fuse" { "1" } else { "4" };
        sandbox.with_env("RAYON_NUM_THREADS", threads).build_and_unpack(dockerfile, &[])
    };
    let images = ENGINES.map(build);
    assert_eq!(images[0].config["created"], "2001-09-09T01:46:40Z");
    assert_eq!(
        images[0].manifest["layers"][0],
        Unpacked::new(&BaseImage::busybox().layout()).manifest["layers"][0]
    );
    for image in &images[1..] {
        assert_eq!(image.manifest, images[0].manifest);
    }
}

#[test]
fn hundreds_of_steps_work_with_a_warning() {
    if !can_build() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("f", "x");
    let steps: String = (0..260).map(|number| format!("COPY f /d/{number}\n")).collect();
    let events = sandbox.build_events(&format!("FROM base\n{steps}RUN mv /d /e; ls /e | wc -l\n"), &[]);
    assert_eq!(events.printed(), ["260"]);
    assert!(
        events.named("warning").any(|warning| warning["message"].as_str().unwrap().contains("262 layers"))
    );
}
