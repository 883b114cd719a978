//! What lasts from one layer to the next although a tree does not hold it.

use std::os::unix::net::{UnixListener, UnixStream};

use overply_testkit::{Need, require};
use overply_tree::{Meta, Tree, TreePath};
use overply_unionfs::Durability;

use crate::stack::{Stack, entry};

const DESCRIBE: &str = "stat -c '%i %z %y' ";

#[test]
fn numbers_and_change_times_survive_layers_and_remounts() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir -p a/b; echo 1 >a/b/idle; echo 2 >a/edited");
    let all = format!("{DESCRIBE} z z/b z/b/idle z/edited new link one two");
    stack.step(&format!(
        "echo 3 >>a/edited; mv a z; echo 4 >x; mv x new; touch -d @5 new; ln -s new link; echo 6 >one; ln one two
         {all} >../expected"
    ));
    stack.step(&format!("touch first; {all} | cmp - ../expected"));
    let mount = stack.mount(Durability::Durable);
    stack.shell(&format!("{all} | cmp - ../expected; chmod 600 new; touch -d @7 own"));
    let changed = stack.shell(&format!("{DESCRIBE} new own"));
    drop(mount);
    let _mount = stack.mount(Durability::Durable);
    assert_eq!(stack.shell(&format!("{DESCRIBE} new own")), changed);
}

/// A layer as COPY makes it, which keeps no numbers.
fn put_directories(stack: &mut Stack, tree: &Tree, paths: &[&str]) {
    let mut tree = tree.clone();
    for path in paths {
        tree.make_directories(&TreePath::new(path), &Meta::with_mode(0o755)).unwrap();
    }
    stack.start_layer(tree);
}

#[test]
fn files_from_elsewhere_keep_their_numbers_and_share_none() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir d");
    let moved = stack.step("mv d e");
    put_directories(&mut stack, &moved.tree, &["d", "m", "m/inner", "n", "n/inner"]);
    let changed = stack.step("touch x; stat -c '%n %i' m/inner n/inner | sort >../expected");
    put_directories(&mut stack, &changed.tree, &["a", "m/a"]);
    stack.step("stat -c '%n %i' n/inner m/inner | sort | cmp - ../expected; test -z \"$(find -printf '%i\\n' | sort | uniq -d)\"");
}

#[test]
fn git_sees_no_change_in_an_earlier_checkout() {
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("git")])) else { return };
    stack.step(
        "mkdir -p r/src; cd r; seq 9 >src/a; ln -s a src/b; touch -d @1000 src/a; git init -q
         git add .; git -c user.name=n -c user.email=e@x commit -qm m",
    );
    stack.step("mv r moved; cd moved; git diff-index --exit-code HEAD");
    stack.step("cd moved; git diff-index --exit-code HEAD");
}

#[test]
fn sockets_work_and_reach_later_layers_but_no_tree() {
    let Some(mut stack) = Stack::new() else { return };
    stack.step("mkdir d");
    let mount = stack.mount(Durability::Volatile);
    let listeners = ["top", "d/first"].map(|path| UnixListener::bind(stack.root.join(path)).unwrap());
    stack.shell("mv d/first d/socket; chmod 640 d/socket");
    UnixStream::connect(stack.root.join("d/socket")).unwrap();
    drop(listeners);
    assert_eq!(stack.seal(mount).tree.root().contents.totals().entries, 1);
    stack.step("test -S top; rm top");
    let last = stack.step("test ! -e top; mv d e");
    assert!(entry(&last.tree, "e/socket").is_none());
    stack.step("test \"$(stat -c '%F %a' e/*)\" = 'socket 640'; rm e/socket");
    stack.step("rmdir e");
}
