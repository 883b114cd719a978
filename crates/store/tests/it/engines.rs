//! Cases that every engine must get right, and that random operations seldom reach.

use std::fs;
use std::path::Path;

use overply_store::Engine;
use overply_testkit::Listing;
use overply_tree::Costs;

use crate::history::History;
use crate::home::{ENGINES, Home};

fn on_every_engine(test: impl Fn(History) + Sync) {
    Home::with_pool(|home| ENGINES.into_iter().for_each(|engine| test(History::new(home.open(engine)))));
}

fn first_name<'a>(listing: &'a Listing, path: &str) -> Option<&'a str> {
    listing.node(path).hard_link_to.as_deref().and_then(Path::to_str)
}

#[test]
fn changing_one_name_of_an_earlier_hard_link_separates_it() {
    on_every_engine(|mut history| {
        history.shell("echo one > a; chmod 644 a; for name in b c d e; do ln a $name; done");
        history.shell("echo two >> b; chmod 600 c; ln d f");
        let listing = history.listing();
        let names = ["b", "c", "d", "e", "f"].map(|name| first_name(&listing, name));
        assert_eq!(names, [None, None, None, Some("a"), Some("d")]);
        assert_eq!((listing.node("a").mode, listing.node("c").mode), (0o644, 0o600));
        assert_eq!(listing.node("a").kind, listing.node("c").kind);
        assert_ne!(listing.node("a").kind, listing.node("b").kind);
    });
}

#[test]
fn an_edit_that_keeps_size_and_time_is_seen() {
    on_every_engine(|mut history| {
        history.shell("echo one > a; echo two > b; echo six > c; touch -d @5 a b c");
        history.shell("echo ten > a; touch -d @5 a; mv b x; mv c b; mv x c");
        let image = history.unpack(&history.layers);
        assert_eq!(["a", "b", "c"].map(|name| image.read(name)), ["ten\n", "six\n", "two\n"]);
    });
}

#[test]
fn files_past_the_longest_redirect_can_be_renamed_and_linked() {
    on_every_engine(|mut history| {
        let deep = vec!["d".repeat(60); 5].join("/");
        history.shell(&format!("mkdir -p {deep}; cd {deep}; echo 1 > moved; echo 2 > linked; echo 3 > idle"));
        history.shell("true");
        assert_eq!(history.layers[1], []);
        history.step(|root| {
            fs::rename(root.join(&deep).join("moved"), root.join("moved")).unwrap();
            fs::hard_link(root.join(&deep).join("linked"), root.join("linked")).unwrap();
        });
        assert!(history.layers[2].iter().all(|change| change.path().name() != b"idle"));
        let image = history.unpack(&history.layers);
        assert_eq!(first_name(&image.listing(), "linked"), Some(&*format!("{deep}/linked")));
        assert_eq!(image.read("moved"), "1\n");
    });
}

#[test]
fn layers_pile_up_past_what_one_mount_takes() {
    const STEPS: usize = 300;
    Home::without_pool(|home| {
        let mut history = History::new(home.open(Engine::Overlay));
        history.shell("mkdir 0; echo first > 0/file");
        for step in 1..=STEPS {
            history.step(|root| {
                fs::rename(root.join((step - 1).to_string()), root.join(step.to_string())).unwrap();
                fs::write(root.join(format!("{step}/{}", step % 7)), step.to_string()).unwrap();
            });
        }
        assert_eq!(history.listing().nodes.len(), 9);
        let read = |root: &Path| fs::read_to_string(root.join(format!("{STEPS}/file"))).unwrap();
        assert_eq!(history.in_next_mount(read), "first\n");
    });
}

#[test]
fn a_move_and_a_new_owner_copy_nothing() {
    Home::without_pool(|home| {
        for engine in [Engine::Overlay, Engine::Fuse] {
            let mut history = History::new(home.open(engine));
            history.shell("mkdir -p a/b; seq 1000 > a/b/file; echo gone > a/other");
            let moved = Costs::of(&history.shell("mv a/b c; rm -r a"));
            assert_eq!(
                (moved.moved.entries, moved.moved.bytes, moved.deleted.bytes),
                (2, 3893, 5),
                "{engine}"
            );
            let owned = Costs::of(&history.shell("chown -R 7 c"));
            assert_eq!((owned.metadata_only.entries, owned.copied_up.entries), (2, 0), "{engine}");
            assert_eq!(history.listing().node("c/file").uid, 7);
        }
    });
}

#[test]
fn a_socket_hides_the_file_that_it_replaced() {
    on_every_engine(|mut history| {
        history.shell("echo one > name");
        history.step(|root| {
            fs::remove_file(root.join("name")).unwrap();
            rustix::fs::mknodat(
                rustix::fs::CWD,
                root.join("name"),
                rustix::fs::FileType::Socket,
                0o600.into(),
                0,
            )
            .unwrap();
        });
        assert_eq!(history.unpack(&history.layers).listing(), Listing::default());
    });
}
