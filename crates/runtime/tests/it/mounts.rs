use std::fs;
use std::os::unix::fs::symlink;

use overply_runtime::Mount;
use overply_testkit::Listing;

use crate::Fixture;

fn tmpfs(target: &str) -> Mount {
    Mount::Tmpfs { target: target.into(), options: vec!["size=1m".into()] }
}

fn bind(fixture: &Fixture, source: &str, target: &str, read_only: bool) -> Mount {
    Mount::Bind { source: fixture.dir.path().join(source), target: target.into(), read_only }
}

#[test]
fn mount_points_leave_no_trace() {
    let Some(mut fixture) = Fixture::new() else { return };
    for path in ["proc", "sys", "dev"] {
        let _ = fs::remove_dir_all(fixture.path(path));
    }
    symlink("../run/resolve/resolv.conf", fixture.path("etc/resolv.conf")).unwrap();
    fs::write(fixture.dir.path().join("token"), "secret").unwrap();
    fixture.spec.mounts = vec![
        bind(&fixture, "token", "/a/b/inner/token", true),
        tmpfs("/a/b"),
        bind(&fixture, "token", "/run/secrets/token", true),
        bind(&fixture, "token", "/dev/pipes/script", true),
    ];
    let times =
        |fixture: &Fixture| ["", "etc"].map(|dir| fixture.path(dir).metadata().unwrap().modified().unwrap());
    let (listing, before) = (Listing::of(&fixture.spec.rootfs), times(&fixture));
    assert_eq!(fixture.sh("cat /a/b/inner/token /run/secrets/token /dev/pipes/script"), "secret".repeat(3));
    assert!(fixture.run(&["nothing"]).is_err());
    Listing::of(&fixture.spec.rootfs).assert_same(&listing);
    assert_eq!(times(&fixture), before);
}

#[test]
fn a_created_parent_stays_when_the_command_fills_it() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.mounts = vec![tmpfs("/app/cache")];
    fixture.sh("touch /app/kept /app/cache/lost; mv /app /moved");
    assert!(fixture.path("moved/kept").exists() && !fixture.path("moved/cache").exists());
}

#[test]
fn a_tmpfs_has_the_mode_of_what_it_covers() {
    let Some(mut fixture) = Fixture::new() else { return };
    let given = Mount::Tmpfs { target: "/var".into(), options: vec!["mode=700".into()] };
    fs::create_dir(fixture.path("dev/shm")).unwrap();
    fixture.spec.mounts = vec![tmpfs("/home"), tmpfs("/new"), given, tmpfs("/dev/shm")];
    assert_eq!(fixture.sh("stat -c %a /home /new /var /dev/shm"), "755\n1777\n700\n1777\n");
}

#[test]
fn binds_are_writable_unless_read_only() {
    let Some(mut fixture) = Fixture::new() else { return };
    fs::create_dir(fixture.dir.path().join("shared")).unwrap();
    fixture.spec.mounts = vec![bind(&fixture, "shared", "/rw", false), bind(&fixture, "shared", "/ro", true)];
    fixture.spec.read_only = true;
    assert_eq!(fixture.sh("echo hello > /rw/a; cat /ro/a"), "hello\n");
    fixture.refused("touch /ro/b", "Read-only");
    fixture.refused("touch /b", "Read-only");
    assert!(fixture.dir.path().join("shared/a").exists());
}

#[test]
fn links_in_the_image_resolve_inside_it() {
    let Some(mut fixture) = Fixture::new() else { return };
    let outside = fixture.dir.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, fixture.path("link")).unwrap();
    fixture.spec.mounts = vec![tmpfs("/link/point")];
    assert_eq!(fixture.sh("ls /link/"), "point\n");
    let _ = fs::remove_dir_all(fixture.path("dev"));
    symlink(&outside, fixture.path("dev")).unwrap();
    assert!(fixture.run(&["true"]).unwrap_err().to_string().contains("\"/dev\""));
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
}

#[test]
fn bad_mounts_are_named() {
    let Some(mut fixture) = Fixture::new() else { return };
    let listing = Listing::of(&fixture.spec.rootfs);
    for (mount, named) in [
        (bind(&fixture, "missing", "/a", false), "missing"),
        (tmpfs("/proc/sys"), "/proc/sys"),
        (tmpfs("/.."), "/.."),
        (tmpfs("/bin/busybox"), "/bin/busybox"),
        (
            Mount::Tmpfs { target: "/odd".into(), options: vec!["size=lots".into()] },
            r#""size=lots" on "/odd""#,
        ),
    ] {
        fixture.spec.mounts = vec![mount];
        let error = fixture.run(&["true"]).unwrap_err();
        assert!(error.exit_code() == 125 && error.to_string().contains(named), "{error}");
    }
    Listing::of(&fixture.spec.rootfs).assert_same(&listing);
}

#[test]
fn the_files_of_etc_may_be_links_to_anywhere() {
    let Some(mut fixture) = Fixture::new() else { return };
    fixture.spec.like_docker_run = true;
    for target in [
        "/proc/sys/kernel/hostname",
        "/dev/null",
        "/sys/a",
        "hostname",
        "/bin",
        "/bin/busybox/a",
        "hosts",
        "/a/b",
    ] {
        symlink(target, fixture.path("etc/hostname")).unwrap();
        let listing = Listing::of(&fixture.spec.rootfs);
        assert_eq!(fixture.sh("cat /etc/hostname; grep -c ^::1 /etc/hosts"), "overply\n1\n", "{target}");
        Listing::of(&fixture.spec.rootfs).assert_same(&listing);
        fs::remove_file(fixture.path("etc/hostname")).unwrap();
    }
}
