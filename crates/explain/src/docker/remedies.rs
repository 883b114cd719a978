//! From what was observed to Docker's settings, and to what helps. `bench/run remedies mounts buildx` measures each.

use serde::Serialize;
use serde_json::Value;

use super::probe::Observed;

/// A setting that makes something slow.
#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    /// One word, for programs.
    pub setting: &'static str,
    pub effect: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Remedy {
    /// One word, for programs.
    pub name: &'static str,
    pub gain: &'static str,
    /// For a shell, but for words in capitals.
    pub commands: &'static [&'static str],
    pub price: &'static str,
}

const BUILDER: Remedy = Remedy {
    name: "builder",
    gain: "Let Overply run `docker buildx build`. Its steps move and chown without copying, whatever Docker's settings.",
    commands: &[
        "docker buildx create --use --name overply --driver docker-container --driver-opt image=overply:buildx",
    ],
    price: "Docker must have the image overply:buildx, which `scripts/image` in Overply's source makes. It runs \
            as a privileged container with a cache of its own. Build with `docker buildx build --load` to get \
            your image into Docker. Containers gain nothing.",
};
const DRIVER: Remedy = Remedy {
    name: "driver",
    gain: "Switch to the storage driver overlay2, which creates a container without copying its image.",
    commands: &[
        r#"sudoedit /etc/docker/daemon.json  # set "storage-driver": "overlay2""#,
        "sudo systemctl restart docker",
    ],
    price: "Docker no longer shows the present images and containers, and the data root must not lie on OverlayFS. \
            A move, a chown or a first write then copies the files that it touches.",
};
const VOLUME: Remedy = Remedy {
    name: "volume",
    gain: "Keep the files that a container changes in a volume. `overply explain --container NAME` finds them.",
    commands: &["docker run -v NAME:DIRECTORY IMAGE"],
    price: "Docker copies the directory when it first fills the volume, and a newer image does not update it.",
};
const REFLINK: Remedy = Remedy {
    name: "reflink",
    gain: "Put the data root on XFS, where a first write shares the file's blocks.",
    commands: &[
        "sudo mkfs.xfs -m reflink=1 EMPTY_DEVICE",
        "sudo mount --mkdir EMPTY_DEVICE /srv/docker  # and add it to /etc/fstab",
        r#"sudoedit /etc/docker/daemon.json  # set "data-root": "/srv/docker""#,
        "sudo systemctl restart docker",
    ],
    price: "It erases the device. Images, containers and volumes stay behind in the old data root.",
};
/// Docker's containerd store keeps its layers in containerd's root.
const REFLINK_CONTAINERD: Remedy = Remedy {
    gain: "Put containerd's root on XFS, where a first write shares the file's blocks.",
    commands: &[
        "sudo mkfs.xfs -m reflink=1 EMPTY_DEVICE",
        "sudo mount --mkdir EMPTY_DEVICE /srv/containerd  # and add it to /etc/fstab",
        r#"sudoedit /etc/containerd/config.toml  # set root = "/srv/containerd""#,
        "sudo systemctl restart containerd docker",
    ],
    price: "It erases the device. Images and containers stay behind in the old root.",
    ..REFLINK
};
const METACOPY: Remedy = Remedy {
    name: "metacopy",
    gain: "Turn on redirect_dir and metacopy, so that a container's mv and chown copy no data. BuildKit turns them \
           off again, so builds gain nothing.",
    commands: &[
        "echo 'options overlay redirect_dir=on metacopy=on' | sudo tee /etc/modprobe.d/overlay.conf",
        "sudo reboot",
    ],
    price: "Docker then compares whole trees for `commit` and `diff`, which is slower. It applies to every OverlayFS \
            mount of the host, and the kernel's manual calls metacopy unsafe with untrusted layers. Never change it \
            under a running Docker, whose commits would lose data, nor back while containers from that time exist. \
            Where OverlayFS is built into the kernel, boot with overlay.redirect_dir=on overlay.metacopy=on.",
};

/// `info` is that of `docker info`.
pub(super) fn diagnose(info: &Value, observed: &Observed) -> (Vec<Cause>, Vec<Remedy>) {
    let text = |key: &str| info[key].as_str().unwrap_or_default();
    let (mut causes, mut remedies) = (Vec::new(), vec![BUILDER]);
    let mut blame = |setting, effect: &str| causes.push(Cause { setting, effect: effect.to_owned() });
    let driver = text("Driver");
    match driver {
        "overlay" | "overlay2" | "overlayfs" => {
            blame(
                "driver",
                &format!("The storage driver {driver} copies a file out of the image before it changes it."),
            );
            if !observed.renames_directories {
                blame(
                    "redirect_dir",
                    "redirect_dir is off, so mv of a directory copies and flushes every file in it.",
                );
            }
            if !observed.has_metacopy {
                blame("metacopy", "metacopy is off, so chown and chmod copy every file's data.");
            }
            remedies.push(VOLUME);
            if !observed.has_reflink {
                let (root, remedy) = match driver {
                    "overlayfs" => ("containerd's root".to_owned(), REFLINK_CONTAINERD),
                    _ => (format!("The data root {}", text("DockerRootDir")), REFLINK),
                };
                blame("reflink", &format!("{root} has no reflinks, so a first write copies the whole file."));
                remedies.push(remedy);
            }
            // The kernel allows neither feature in a user namespace.
            let is_rootless = info["SecurityOptions"].to_string().contains("name=rootless");
            if !(is_rootless || observed.renames_directories && observed.has_metacopy) {
                remedies.push(METACOPY);
            }
        }
        "vfs" => {
            blame(
                "driver",
                "The storage driver vfs copies the whole image for every container and build step.",
            );
            remedies.push(DRIVER);
        }
        "fuse-overlayfs" => {
            blame(
                "driver",
                "The storage driver fuse-overlayfs copies every file that is moved, chowned or written.",
            );
            remedies.push(VOLUME);
        }
        _ => {}
    }
    (causes, remedies)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_is_missing_and_possible_is_recommended() {
        let names = |info: Value, observed: &Observed| {
            diagnose(&info, observed).1.iter().map(|remedy| remedy.name).collect::<Vec<_>>().join(" ")
        };
        let bare = Observed::default();
        let best = Observed {
            renames_directories: true,
            has_metacopy: true,
            has_reflink: true,
            ..Observed::default()
        };
        assert_eq!(names(json!({"Driver": "overlay2"}), &bare), "builder volume reflink metacopy");
        assert_eq!(names(json!({"Driver": "overlay2"}), &best), "builder volume");
        assert_eq!(names(json!({"Driver": "vfs"}), &bare), "builder driver");
        let rootless = json!({"Driver": "overlay2", "SecurityOptions": ["name=rootless"]});
        assert_eq!(names(rootless, &bare), "builder volume reflink");
    }
}
