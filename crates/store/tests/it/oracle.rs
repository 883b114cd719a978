//! Random histories give the same tree on a plain directory, in the next mount, and in an image that
//! umoci unpacks, whether its layers are kept, pruned or squashed.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use overply_store::{Durability, Engine, Snapshot};
use overply_testkit::{Listing, Random, seeds, stdout_of};
use overply_tree::{Folder, diff, squash};

use crate::history::History;
use crate::home::{ENGINES, Home};
use crate::operations::Operation;

const LAYERS: usize = 6;

#[test]
fn overlay_acts_as_a_plain_directory() {
    seeds(6).for_each(|seed| Home::without_pool(|home| compare(home, &[Engine::Overlay], seed)));
}

#[test]
fn classic_acts_as_a_plain_directory() {
    seeds(2).for_each(|seed| Home::with_pool(|home| compare(home, &[Engine::Classic], seed)));
}

#[test]
fn fuse_acts_as_a_plain_directory() {
    seeds(4).for_each(|seed| Home::without_pool(|home| compare(home, &[Engine::Fuse], seed)));
}

#[test]
fn engines_take_turns_on_one_store() {
    seeds(2).for_each(|seed| Home::without_pool(|home| compare(home, &ENGINES, seed)));
}

#[test]
fn engines_take_turns_in_the_pool() {
    seeds(4).for_each(|seed| Home::with_pool(|home| compare(home, &ENGINES, !seed)));
}

fn compare(home: &Home, engines: &[Engine], seed: u64) {
    let plain = home.path("plain");
    fs::create_dir(&plain).unwrap();
    let mut trial =
        Trial { random: Random(seed), long_names: seed % 4 == 1, plain, log: format!("seed {seed}\n") };
    let mut history = History::new(home.open(engines[0]));
    let mut expected = View::default();
    for _ in 0..LAYERS {
        if engines.len() > 1 {
            history.move_to(home.open(*trial.random.pick(engines)));
        }
        separate_links(&trial.plain);
        let (snapshot, times) = trial.layer(&history);
        history.push(snapshot);
        expected = View { times, ..View::of(&trial.plain) };
        let mut found = history.in_next_mount(View::of);
        if trial.long_names && history.store.engines().decide().unwrap().engine == Engine::Overlay {
            // Files with long paths are copied up in advance, so the mount shows their names apart.
            found.links.clone_from(&expected.links);
        }
        trial.assert_same("the next mount", &found, &expected);
    }

    let image = history.image(&history.layers);
    let mut edits = overply_store::Edits::default();
    history.store.images().put(&image, &mut edits).unwrap();
    history.store.records().apply_later(edits);
    assert_eq!(history.store.checker().check().unwrap().problems, [], "after {}", trial.log);

    let kept = View::of(&history.unpack(&history.layers).rootfs());
    trial.assert_same("the image", &kept, &expected);
    // The first layer stands for a base image.
    let base = history.layers[0].clone();
    let after = history.below[2..].iter().chain([history.top.tree()]);
    let content = history.store.snapshots().content().unwrap();
    let mut folder = Folder::new(&*content, 0, None);
    history.below[1..]
        .iter()
        .zip(after)
        .for_each(|(before, after)| folder.add(before, after, |_| {}).unwrap());
    let own = folder.finish().into_iter().map(|(layer, _)| layer);
    let folded: Vec<_> = [base.clone()].into_iter().chain(own).collect();
    let squashed = vec![base, squash(&history.below[1], history.layers[1..].to_vec()).unwrap()];
    for (form, layers) in [("the folded image", folded), ("the squashed image", squashed)] {
        let found = View::of(&history.unpack(&layers).rootfs());
        trial.assert_same(form, &found, &kept);
        assert_eq!(found.links, kept.links, "{form}, after {}", trial.log);
    }
}

struct Trial {
    random: Random,
    long_names: bool,
    plain: PathBuf,
    log: String,
}

impl Trial {
    /// Makes a layer in one of the ways in which they arise, and gives the times that its mount showed.
    fn layer(&mut self, history: &History) -> (Snapshot, Times) {
        let (store, parent) = (&history.store, &history.top);
        let writable = store.writables().create(parent).unwrap();
        let way = *self.random.pick(&["build", "build", "build", "restart", "commit", "pull"]);
        self.log += &format!("layer: {}, {way}\n", store.engines().decide().unwrap().engine);
        if way == "restart" {
            let mounted = writable.mount(Durability::Durable).unwrap();
            self.operate(mounted.root(), store.engines().decide().unwrap().engine);
            mounted.unmount().unwrap();
        }
        let mounted = writable.mount(Durability::Volatile).unwrap();
        self.operate(mounted.root(), store.engines().decide().unwrap().engine);
        let times = View::of(mounted.root()).times;
        if way == "commit" {
            mounted.unmount().unwrap();
            let (tree, content) = (writable.changes().unwrap().0, store.snapshots().content().unwrap());
            return (
                store.snapshots().write(writable.parent(), &tree, &*content, false).unwrap().snapshot,
                times,
            );
        }
        let (sealed, _) = writable.seal(mounted).unwrap();
        if way == "pull" {
            let layer = store.layers().build(
                &diff(parent.tree(), sealed.tree()).unwrap(),
                &sealed,
                &*store.snapshots().content().unwrap(),
                None,
                None,
            );
            let step = overply_store::StepLayer::from(layer.unwrap());
            let restored =
                store.unpacker().restoring(&[&step], |mut restorer| restorer.restore(parent, &step));
            return (restored.unwrap().unwrap(), times);
        }
        (sealed, times)
    }

    fn operate(&mut self, root: &Path, engine: Engine) {
        for _ in 0..5 + self.random.below(50) {
            let operation = Operation::choose(&mut self.random, &self.plain, self.long_names);
            let apply = |root| {
                operation.apply(root).map_err(|error| match error.kind() {
                    // POSIX allows either, and XFS differs from ext4.
                    ErrorKind::DirectoryNotEmpty => ErrorKind::AlreadyExists,
                    kind => kind,
                })
            };
            let found = apply(root);
            let lacks_redirect = engine == Engine::Classic || (engine == Engine::Overlay && self.long_names);
            if found == Err(ErrorKind::CrossesDevices) && lacks_redirect && operation.moves_directory(root) {
                continue;
            }
            self.log += &format!("  {operation:?}: {found:?}\n");
            assert_eq!(found, apply(&self.plain), "after {}", self.log);
        }
    }

    /// `found` may have more hard links: those of earlier layers.
    #[track_caller]
    fn assert_same(&self, what: &str, found: &View, expected: &View) {
        let mut report = found.listing.differences(&expected.listing);
        for (path, time) in expected.times.iter().filter(|(path, time)| found.times.get(*path) != Some(time))
        {
            report += &format!("{path:?} has the time {:?}, not {time}\n", found.times.get(path));
        }
        let first_name = |path| found.links.get(path).unwrap_or(path);
        for (path, other) in
            expected.links.iter().filter(|(path, other)| first_name(path) != first_name(other))
        {
            report += &format!("{path:?} is no hard link to {other:?}\n");
        }
        assert!(report.is_empty(), "after {}{what} differs:\n{report}", self.log);
    }
}

/// In whole seconds, as layers have them.
type Times = BTreeMap<PathBuf, i64>;

#[derive(Default)]
struct View {
    /// Without its hard links.
    listing: Listing,
    links: BTreeMap<PathBuf, PathBuf>,
    times: Times,
}

impl View {
    fn of(root: &Path) -> Self {
        let mut view = Self { listing: Listing::of(root), ..Self::default() };
        for (path, node) in &mut view.listing.nodes {
            view.times.insert(path.clone(), root.join(path).symlink_metadata().unwrap().mtime());
            let is_device = matches!(node.kind, overply_testkit::Kind::CharDevice { .. });
            view.links
                .extend(node.hard_link_to.take().filter(|_| !is_device).map(|first| (path.clone(), first)));
        }
        view
    }
}

/// Under Docker, a change to one name of an earlier layer's hard link leaves the other names as they were.
fn separate_links(root: &Path) {
    for (path, node) in Listing::of(root).nodes {
        if let Some(first) = node.hard_link_to {
            fs::remove_file(root.join(&path)).unwrap();
            stdout_of(Command::new("cp").arg("-a").arg(first).arg(path).current_dir(root));
        }
    }
}
