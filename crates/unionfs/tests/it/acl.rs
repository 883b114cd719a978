//! Access control lists, judged by a plain directory.

use std::process::Command;

use overply_testkit::{Need, require, stdout_of};
use overply_unionfs::Durability;

use crate::stack::Stack;

const AS_SEVEN: &str = "setpriv --reuid 7 --regid 7 --groups 9";

#[test]
fn lists_are_enforced_inherited_and_follow_the_mode_as_on_the_host() {
    let Some(mut stack) = Stack::new().filter(|_| require(&[Need::Program("setfacl")])) else { return };
    let first =
        "umask 077; echo text | tee shared private masked simple removed >/dev/null; mkdir -m 755 team
         setfacl -m u:7:rw shared masked removed; setfacl -m o:r simple; setfacl -dm g:9:rwx,o:r team
         touch team/file foreign member; mkdir team/sub; mkfifo team/fifo; ln -s file team/link
         chown 7:8 foreign; chown 7:9 member; chmod 2750 foreign member";
    let second = format!(
        "umask 022; chmod g-rw masked; setfacl -b removed; setfacl -k team; setfacl -k team; touch team/sub/deep team/late
         {AS_SEVEN} setfacl -m u:5:r foreign member; cp -a shared copy
         for f in shared private masked simple removed team/sub/deep; do
             {AS_SEVEN} sh -c \"echo >>$f\" 2>/dev/null && echo may write $f
         done
         all=$(find . -mindepth 1 | sort); stat -c '%n %a' $all; getfacl -n $all; getfattr -hm - $all"
    );
    std::fs::create_dir(stack.home.join("plain")).unwrap();
    let expected = stdout_of(
        Command::new("sh")
            .args(["-euc", &format!("{first}\n{second}")])
            .current_dir(stack.home.join("plain")),
    );
    assert!(expected.starts_with("may write shared\nmay write team/sub/deep\n"), "{expected}");
    stack.step(first);
    let _mount = stack.mount(Durability::Volatile);
    assert_eq!(stack.shell(&second), expected.trim());
}
