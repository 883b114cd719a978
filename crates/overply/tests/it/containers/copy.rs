//! `cp`.

use super::*;

const LIST: &str = "find . -mindepth 1 | sort | xargs stat -c '%n %a %F %Y'; stat -c %h hard; readlink soft";

#[test]
fn files_go_both_ways_by_dockers_rules() {
    for (engine, is_running) in [("overlay", true), ("fuse", true), ("overlay", false), ("fuse", false)] {
        let Some(services) = Services::new(Sandbox::new().with_env("OVERPLY_ENGINE", engine)) else { return };
        let verb = if is_running { "run -d" } else { "create" };
        stdout(&services, &format!("{verb} --network none --name one -u app -v /data base sleep 300"));
        services.shell(
            "mkdir -p tree/sub; cd tree; seq 100000 >sub/file; ln sub/file hard; ln -s sub/file soft; mkfifo pipe
             chmod 640 hard; chown 5:6 hard; touch -hd @1000 * sub/file",
        );
        for paths in [
            "tree one:/data",
            "tree one:renamed",
            "tree/. one:/tmp",
            "-a tree/hard one:/tmp/owned",
            "one:/data/tree from-volume",
            "one:/renamed/. from-layer/",
            "-L one:/tmp/soft followed",
            "-a one:/tmp/owned .",
        ] {
            stdout(&services, &format!("cp {paths}"));
        }
        let list = |directory: &str| services.shell(&format!("cd {directory}; {LIST}"));
        assert_eq!(
            [list("from-volume"), list("from-layer")],
            [list("tree"), list("tree")],
            "{engine} {verb}"
        );
        assert_eq!(services.shell("cmp followed tree/hard; stat -c %u:%g followed owned"), "0:0\n5:6\n");

        services.write("archive", command(&services, "cp one:/data/tree/sub -").output().unwrap().stdout);
        assert_eq!(services.shell("tar tf archive").replace("sub/\n", "sub\n"), "sub\nsub/file\n");
        let archive = std::fs::File::open(services.context().join("archive")).unwrap();
        Outcome::of(command(&services, "cp - one:/etc").stdin(archive)).succeeds();
        stdout(&services, "start one");
        assert_eq!(services.exec("-u root one", "cmp /etc/sub/file /tmp/hard; stat -c %u /tmp/hard"), "0\n");
    }
}

#[test]
fn a_copy_that_cannot_be_made_says_why() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    services.detach("--network none --name one base", IDLE);
    services.write("directory/big", vec![1; 1 << 20]);
    for (paths, named) in [
        ("ghost one:/tmp", "ghost"),
        ("one:/ghost .", "/ghost"),
        ("directory/big one:/ghost/", "no such directory"),
        ("directory one:/ghost/deeper", "/ghost/deeper"),
        ("directory one:/etc/passwd", "cannot replace a file"),
        ("one:/bin directory/big", "cannot replace a file"),
        ("directory other", "CONTAINER:PATH"),
    ] {
        assert_eq!(overply(&services, &format!("cp {paths}")).fails_with(&[named]).code, Some(1), "{paths}");
    }
    assert_eq!(services.shell("find . -type f | xargs wc -c"), "1048576 ./directory/big\n");
}

#[test]
fn links_lead_nowhere_but_into_the_container() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    let outside = services.write("outside/file", "host\n").parent().unwrap().display().to_string();
    services.write("new", "new\n");
    let links = format!(
        "mkdir -p {outside} /out/link; echo inside >{outside}/file; ln -s {outside} /absolute; ln -s ../../../../../..{outside} /relative
         touch /out/link/planted /out/tool; chmod 4755 /out/tool; {IDLE}"
    );
    services.detach("--network none --name one base", &links);
    for round in ["running", "stopped"] {
        for link in ["absolute", "relative"] {
            stdout(&services, &format!("cp new one:/{link}/{round}"));
            stdout(&services, &format!("cp one:/{link}/file read"));
            assert_eq!(services.shell("cat read; rm read; ls outside"), "inside\nfile\n");
        }
        stdout(&services, "stop -t 0 one");
    }
    stdout(&services, "cp one:/out/tool tool");
    assert_eq!(services.shell("mkdir into; ln -s ../outside into/link; stat -c %a tool"), "755\n");
    overply(&services, "cp one:/out/. into").fails_with(&["link"]);
    assert_eq!(services.shell("ls outside"), "file\n");
}

#[test]
fn the_root_is_copied_without_the_kernels_files() {
    let Some(services) = Services::new(Sandbox::new()) else { return };
    services.detach("--network none --name one base", IDLE);
    stdout(&services, "cp one:/. out");
    assert_eq!(services.shell("cd out; test -s etc/passwd; find proc sys dev"), "proc\nsys\ndev\n");
}
