//! Durable layers across the death of their process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use overply_testkit::Listing;
use overply_unionfs::{DATA_FILE, Durability, UnionError};
use rustix::fs::XattrFlags;

use crate::stack::{Stack, entry};

const VICTIM_HOME: &str = "OVERPLY_TEST_VICTIM_HOME";

fn serve_until_killed(home: &Path) {
    let stack = Stack::at(home);
    let _mount = stack.mount(Durability::Durable);
    stack.shell("mkdir d; seq 99999 >d/draft; chown 3:4 d/draft; mv d/draft d/final; sync d/final d");
    std::io::stdout().write_all(b"\nsynced\n").unwrap();
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

#[test]
fn synced_data_survives_kill_9() {
    if let Some(home) = std::env::var_os(VICTIM_HOME) {
        return serve_until_killed(home.as_ref());
    }
    let Some(stack) = Stack::new() else { return };
    let mut victim = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "durability::synced_data_survives_kill_9"])
        .env(VICTIM_HOME, &stack.home)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    assert!(BufReader::new(victim.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "synced"));
    assert!(matches!(stack.try_mount(Durability::Durable), Err(UnionError::InUse(_))));
    assert!(entry(&stack.layer.read().unwrap().tree, "d/final").is_some());
    victim.kill().unwrap();
    victim.wait().unwrap();
    let _mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell("seq 99999 | cmp - d/final; stat -c '%n %u:%g' d/*"), "d/final 3:4");
}

#[test]
fn a_torn_journal_loses_only_its_last_request() {
    let Some(stack) = Stack::new() else { return };
    let mount = stack.mount(Durability::Durable);
    stack.shell("echo text >old; mv old new");
    drop(mount);
    let journal = File::options().write(true).open(stack.layer.directory.join("journal")).unwrap();
    journal.set_len(journal.metadata().unwrap().len() - 1).unwrap();
    let mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell("grep text * /dev/null; touch later"), "old:text");
    drop(mount);
    assert!(entry(&stack.layer.read().unwrap().tree, "later").is_some());
}

#[test]
fn data_that_the_journal_never_heard_of_is_dropped() {
    let Some(stack) = Stack::new() else { return };
    let mount = stack.mount(Durability::Durable);
    stack.shell("printf one >file");
    drop(mount);
    let pack = stack.layer.directory.join(DATA_FILE);
    fs::write(&pack, "one and a stray write").unwrap();
    let mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell("truncate -s 6 file; tr '\\0' . <file"), "one...");
    drop(mount);
    assert_eq!(fs::read(&pack).unwrap(), b"one");
}

#[test]
fn data_that_never_reached_the_disk_reads_as_zeros_with_or_without_a_mount() {
    let Some(mut stack) = Stack::new() else { return };
    let mount = stack.mount(Durability::Durable);
    stack.shell("printf synced >a; printf lost >>a; printf lost >b");
    drop(mount);
    fs::write(stack.layer.directory.join(DATA_FILE), "synced").unwrap();
    let (crashed, show) = (stack.layer.clone(), "cat a b | tr '\\0' .");
    stack.start_layer(crashed.read().unwrap().tree);
    for layer in [stack.layer.clone(), crashed] {
        stack.layer = layer;
        let _mount = stack.mount(Durability::Durable);
        assert_eq!(stack.shell(show), "synced........");
    }
}

#[test]
fn a_long_journal_is_rewritten_without_loss() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir -p a/b/c idle; for f in a/b/c/x a/b/y a/z idle/w; do seq 9999 >$f; done");
    let mount = stack.mount(Durability::Durable);
    stack.shell(
        "mv a/b/c top; mv a/z top/; rm -r a; truncate -s 10 top/x; truncate -s 9000 top/x; echo end >>top/x
         ln top/z linked; ln -s top symbolic; mkfifo fifo; mknod null c 1 3; chown 1:2 idle/w",
    );
    for round in 0..=u8::MAX {
        rustix::fs::setxattr(stack.root.join("top"), "user.filler", &[round; 60_000], XattrFlags::empty())
            .unwrap();
    }
    let before = Listing::of(&stack.root);
    drop(mount);
    assert!(fs::metadata(stack.layer.directory.join("journal")).unwrap().len() < 9 << 20);
    let _mount = stack.mount(Durability::Durable);
    Listing::of(&stack.root).assert_same(&before);
}

#[test]
fn a_journal_of_the_first_release_opens() {
    let Some(stack) = Stack::new() else { return };
    let record = |tag: u8, numbers: &[u64], text: &[u8]| {
        [&[tag], &*numbers.iter().flat_map(|number| number.to_le_bytes()).collect::<Vec<_>>(), text].concat()
    };
    let records = [
        record(1, &[2, 0o100_000, 0, 0, 0], b""),
        record(2, &[2, 0o640, 3, 4, 1000, 5], b""),
        record(9, &[1, 2, 3], b"old"),
    ]
    .concat();
    let header =
        [&(records.len() as u64).to_le_bytes()[..], &crc32fast::hash(&records).to_le_bytes()].concat();
    let journal = [&b"overply journal 1\n"[..], &header, &records].concat();
    fs::write(stack.layer.directory.join("journal"), journal).unwrap();
    let _mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell("stat -c '%a %u:%g %Y %Z' old"), "640 3:4 1000 1000");
}
