//! Layers, archives and contexts that try to reach a directory beside the store.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use overply_testkit::{Kind, Listing};
use rustix::fs::XattrFlags;

use super::hostile_tar::{Tar, image_of};
use super::watched::after_script;
use crate::sandbox::{ENGINES, Outcome, Sandbox, can_build};

const SECRET: &str = "what the host keeps to itself";
const WITH_SHELL: &str = "FROM hostile\nCOPY --from=base /bin /bin\n";

/// Gives `test` the path of a directory with the file `secret`, which must stay as it is.
fn with_outside(engines: &[&str], test: impl Fn(&Sandbox, &str)) {
    for engine in engines.iter().filter(|_| can_build()) {
        let sandbox = Sandbox::new().with_env("OVERPLY_ENGINE", engine).with_env("OVERPLY_POOL", "off");
        let outside = sandbox.path("outside");
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("secret"), SECRET).unwrap();
        let before = Listing::of(&outside);
        test(&sandbox, outside.to_str().unwrap());
        Listing::of(&outside).assert_same(&before);
        let leaks =
            Outcome::of(Command::new("grep").args(["-rlF", "-D", "skip", SECRET]).arg(sandbox.store()));
        assert_eq!(leaks.stdout, "");
    }
}

fn escapes(outside: &str) -> Tar {
    let climb = format!("{}{outside}", "../".repeat(20));
    Tar::default()
        .file(&format!("{climb}/by-dots"), "1")
        .file(&format!("{outside}/by-root"), "2")
        .symlink("absolute", outside)
        .file("absolute/by-link", "3")
        .symlink("relative", &climb)
        .file("relative/secret", "4")
}

#[test]
fn paths_and_links_of_a_layer_resolve_inside_the_image() {
    with_outside(&["overlay", "fuse"], |sandbox, outside| {
        let deletions = Tar::default().file("absolute/.wh.secret", "").file("relative/.wh..wh..opq", "");
        let image = image_of(sandbox, &[escapes(outside), deletions]);
        let test = format!("RUN test $(cd {outside} && cat by-dots by-root by-link secret) = 1234");
        sandbox.build(&format!("{WITH_SHELL}{test}"), &[&image]).succeeds();
    });
}

#[test]
fn paths_and_links_of_an_archive_resolve_inside_the_image() {
    with_outside(&["overlay", "fuse"], |sandbox, outside| {
        sandbox.write("hostile.tar", escapes(outside).bytes());
        let image = sandbox.build_and_unpack("FROM scratch\nADD hostile.tar /", &[]);
        let read = |name| image.read(&format!("{outside}/{name}"));
        assert_eq!(["by-dots", "by-root", "by-link", "secret"].map(read), ["1", "2", "3", "4"]);
    });
}

#[test]
fn links_of_an_archive_resolve_inside_its_destination() {
    with_outside(&["overlay"], |sandbox, _| {
        let tar = Tar::default().symlink("absolute", "/srv").file("absolute/a", "1");
        let tar = tar.symlink("relative", "../../srv").file("relative/b", "2").hard_link("c", "absolute/b");
        sandbox.write("links.tar", tar.bytes());
        let image = sandbox.build_and_unpack("FROM scratch\nADD links.tar /x/", &[]);
        assert_eq!(["x/srv/a", "x/srv/b", "x/c"].map(|path| image.read(path)), ["1", "2", "2"]);
        assert!(!image.rootfs().join("srv").exists());
    });
}

#[test]
fn hard_links_of_an_aufs_layer_find_their_data() {
    with_outside(&ENGINES, |sandbox, _| {
        let data = ".wh..wh.plnk/11.22";
        let layer = Tar::default().file(data, "kept").hard_link("a", data).hard_link("b", data);
        let test = "RUN test $(cat a) = kept -a a -ef b -a ! -e .wh..wh.plnk";
        sandbox.build(&format!("{WITH_SHELL}{test}"), &[&image_of(sandbox, &[layer])]).succeeds();
    });
}

#[test]
fn a_hard_link_to_a_host_file_is_refused() {
    with_outside(&["overlay"], |sandbox, outside| {
        for target in
            [format!("{outside}/secret"), "../../../../../outside/secret".into(), "out/secret".into()]
        {
            let tar = Tar::default().symlink("out", outside).hard_link("stolen", &target);
            sandbox.write("hostile.tar", tar.bytes());
            sandbox.build("FROM scratch\nADD hostile.tar /", &[]).fails_with(&["/stolen is a hard link"]);
            sandbox.build(WITH_SHELL, &[&image_of(sandbox, &[tar])]).fails_with(&["/stolen is a hard link"]);
        }
    });
}

#[test]
fn forged_overlay_attributes_do_nothing() {
    with_outside(&ENGINES, |sandbox, _| {
        let lower = Tar::default().file("private", "private").file("directory/lower", "").file("deleted", "");
        let mut forged = Tar::default();
        for space in ["trusted", "user"] {
            let [metacopy, redirect, opaque] =
                ["metacopy", "redirect", "opaque"].map(|name| format!("SCHILY.xattr.{space}.overlay.{name}"));
            forged = forged
                .entry(b'0', &[("path", space), (&metacopy, "y"), (&redirect, "/private")], "its own")
                .entry(b'5', &[("path", &format!("{space}-window")), (&redirect, "/directory")], "");
            forged = forged.entry(b'5', &[("path", &format!("directory/{space}")), (&opaque, "y")], "");
        }
        let lower = lower.file("directory/trusted/lower", "").file("directory/user/lower", "");
        let test = "RUN for space in trusted user; do \
            test \"$(cat $space)\" = 'its own' -a ! -e $space-window/lower -a -e directory/$space/lower || exit; done";
        let image = image_of(sandbox, &[lower.clone(), forged.clone().whiteout_device("deleted")]);
        sandbox.build(&format!("{WITH_SHELL}{test}\nRUN test ! -e deleted"), &[&image]).succeeds();

        let image = image_of(sandbox, &[lower]);
        sandbox.write("forged.tar", forged.bytes());
        let copied = sandbox.write("copied", "its own");
        for (name, value) in [("trusted.overlay.metacopy", ""), ("trusted.overlay.redirect", "/private")] {
            rustix::fs::setxattr(&copied, name, value.as_bytes(), XattrFlags::empty()).unwrap();
        }
        let dockerfile = format!("{WITH_SHELL}ADD forged.tar copied /\n{test}\nRUN grep 'its own' copied");
        let built = sandbox.build_and_unpack(&dockerfile, &[&image]).listing();
        assert!(built.nodes.values().all(|node| node.xattrs.is_empty()));
    });
}

#[test]
fn nothing_that_is_copied_can_pass_for_a_deletion() {
    with_outside(&["overlay", "fuse"], |sandbox, _| {
        sandbox.write("device.tar", Tar::default().whiteout_device("etc/passwd").bytes());
        sandbox.write("name.tar", Tar::default().file("etc/.wh.passwd", "").bytes());
        sandbox.shell("mkdir device; mknod device/passwd c 0 0");
        for instruction in
            ["ADD device.tar /", "ADD name.tar /", "COPY device /etc/", "RUN touch /etc/.wh.passwd"]
        {
            sandbox.build(&format!("FROM base\n{instruction}"), &[]).fails_with(&["error", "passwd"]);
        }
    });
}

#[test]
fn links_in_a_context_lead_nowhere_outside_it() {
    with_outside(&["overlay"], |sandbox, outside| {
        symlink(outside, sandbox.context().join("absolute")).unwrap();
        symlink("../outside/secret", sandbox.context().join("relative")).unwrap();
        for source in ["absolute/secret", "relative", "../outside/secret", &format!("{outside}/secret")] {
            sandbox.build(&format!("FROM scratch\nCOPY {source} /stolen"), &[]).fails_with(&["error"]);
            let bind = format!("FROM base\nRUN --mount=type=bind,source={source},target=/m cp /m /stolen");
            sandbox.build(&bind, &[]).fails_with(&["error"]);
        }
        sandbox.write("file", "inside");
        let image = sandbox.build_and_unpack("FROM scratch\nCOPY . /\nCOPY file /absolute/secret", &[]);
        assert_eq!(image.listing().node("absolute").kind, Kind::Symlink { target: PathBuf::from(outside) });
        assert_eq!(image.read(&format!("{outside}/secret")), "inside");
    });
}

#[test]
fn a_dockerfile_or_ignore_file_that_links_outside_is_refused_unread() {
    with_outside(&["overlay"], |sandbox, outside| {
        sandbox.write("files/Dockerfile", "FROM scratch\nCOPY . /");
        sandbox.shell("ln -s files/Dockerfile Dockerfile");
        sandbox.run(&["build", "."]).succeeds();
        for name in [".dockerignore", "Dockerfile.dockerignore", "Dockerfile"] {
            sandbox.shell(&format!("ln -sf {outside}/secret {name}"));
            for args in [&["build", "."][..], &["build", "-f", "Dockerfile", "."], &["lint", "."]] {
                sandbox.run(args).fails_with(&[name, "leads outside the build context"]);
            }
        }
    });
}

#[test]
fn a_link_that_one_export_left_does_not_lead_the_next_outside() {
    with_outside(&["overlay"], |sandbox, outside| {
        for tar in [Tar::default().symlink("door", outside), Tar::default().file("door/secret", "replaced")] {
            sandbox.write("files.tar", tar.bytes());
            sandbox.build("FROM scratch\nADD files.tar /", &["-o", "type=local,dest=../exported"]).succeeds();
        }
        assert!(sandbox.path("exported/door").symlink_metadata().unwrap().is_dir());
    });
}

#[test]
fn a_step_sees_no_host_file_beyond_its_mounts() {
    with_outside(&["overlay", "fuse"], |sandbox, outside| {
        let links = Tar::default()
            .symlink("etc/resolv.conf", &format!("{outside}/secret"))
            .symlink("etc/hosts", &format!("{outside}/hosts"))
            .symlink("work", &format!("{outside}/work"))
            .symlink("cache", &format!("{outside}/cache"));
        let doors = "/ /../../../.. /cache/../../../../../../../.. /proc/1/root /proc/1/cwd /proc/self/fd/*";
        let look = format!("for door in {doors}; do cat $door{outside}/secret $door/../outside/secret; done");
        let dockerfile = format!(
            "{WITH_SHELL}WORKDIR /work\nRUN --mount=type=cache,target=/cache touch /cache/new; ({look}) > /seen 2>&1; \
             test \"$(echo $(ls /proc/self/fd))\" = '0 1 2 3'"
        );
        // A careless caller leaves a descriptor open.
        let mut command = sandbox.build_command(&dockerfile);
        command.arg(image_of(sandbox, &[links])).arg(".");
        Outcome::of(&mut after_script(&format!("exec 7< {outside}"), &command)).succeeds();
    });
}

#[test]
fn other_users_cannot_reach_into_the_store() {
    with_outside(&["overlay"], |sandbox, _| {
        fs::create_dir(sandbox.store()).unwrap();
        for directory in [sandbox.path(""), sandbox.store()] {
            fs::set_permissions(directory, Permissions::from_mode(0o755)).unwrap();
        }
        let mut build =
            sandbox.build_command("FROM base\nRUN chmod 777 /; touch /set-id; chmod 4755 /set-id");
        Outcome::of(&mut after_script("umask 0", build.arg("."))).succeeds();
        let path = sandbox.shell("find ../store -name set-id -perm -4000");
        let reach = |path: &str| {
            Outcome::of(Command::new("stat").arg(path).current_dir(sandbox.context()).uid(65534).gid(65534))
        };
        reach("../store").succeeds();
        reach(path.trim()).fails_with(&["Permission denied"]);
    });
}
