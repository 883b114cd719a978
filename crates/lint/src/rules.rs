//! The rules as data. Their pages in `docs/rules` are generated from it, and their examples are tested.

use strum::VariantArray;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum_macros::IntoStaticStr, strum_macros::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Rule {
    MoveAcrossLayers,
    ChownAcrossLayers,
    TouchAcrossLayers,
    EditAcrossLayers,
    DeleteAcrossLayers,
    ArchiveLeftInLayer,
    CopyUpAtStart,
    DatabaseInImage,
    PackageCache,
    ContextClutter,
    CopyBeforeInstall,
    HugeUid,
    NotChecked,
}

struct Text {
    summary: &'static str,
    why: &'static str,
    remedy: &'static str,
    before: &'static str,
    after: &'static str,
}

impl Rule {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn summary(self) -> &'static str {
        self.text().summary
    }

    pub fn why(self) -> &'static str {
        self.text().why
    }

    pub fn remedy(self) -> &'static str {
        self.text().remedy
    }

    /// Instructions that break the rule, and instructions that do not.
    pub fn examples(self) -> (&'static str, &'static str) {
        (self.text().before, self.text().after)
    }

    /// The rule's page, in Markdown.
    pub fn page(self) -> String {
        let name = self.name();
        let Text { summary, why, remedy, before, after } = self.text();
        let fix = match self {
            Self::MoveAcrossLayers => {
                "`--fix` rewrites a COPY that is directly followed by `mkdir` and `mv`. See [the conditions](../lint.md#rewrites)."
            }
            Self::ChownAcrossLayers => {
                "`--fix` moves the change into the COPY directly before it. See [the conditions](../lint.md#rewrites)."
            }
            _ => "`--fix` leaves this finding alone.",
        };
        format!(
            "<!-- Generated from crates/lint/src/rules.rs. -->\n# {name}\n\n{summary}\n\n{why}\n\n\
             ```dockerfile\n{before}\n```\n\n## Remedy\n\nTo avoid it, {remedy}.\n\n```dockerfile\n{after}\n```\n\n\
             {fix}\n\nTo keep the instruction as it is, put `# overply: ignore={name}` above it.\n"
        )
    }

    fn text(self) -> Text {
        match self {
            Self::MoveAcrossLayers => Text {
                summary: "`mv` of files from an earlier layer.",
                why: "Docker cannot rename a directory of an earlier layer, so `mv` copies it file by file, with a sync \
                      for each. A layer cannot record a rename either: the image holds the files under both names. \
                      A move of files that the same RUN made is free, and is not reported.",
                remedy: "COPY the files straight to their final place; `cp -R` is faster than `mv`, but leaves the originals",
                before: "COPY src /tmp/src\nRUN mv /tmp/src /app",
                after: "COPY src /app",
            },
            Self::ChownAcrossLayers => Text {
                summary: "`chown`, `chgrp` or `chmod` of files from an earlier layer.",
                why: "Docker copies a file's whole content to change its owner or mode, even to the value that it has. \
                      A layer cannot record metadata alone, so each changed file is in the image twice. That goes for downloads \
                      and for what `COPY --from` brings too.",
                remedy: "use `--chown` or `--chmod` on the COPY or ADD, or make the change in the RUN that creates the files",
                before: "COPY src /app\nRUN chown -R app:app /app",
                after: "COPY --chown=app:app src /app",
            },
            Self::TouchAcrossLayers => Text {
                summary: "`touch`, often through `find -exec`, of files from an earlier layer.",
                why: "A new time makes Docker copy the whole file, and puts it into the new layer.",
                remedy: "touch only the files that need it, or do so in a stage that is not shipped",
                before: "COPY src /app\nRUN find /app -type f -exec touch {} +",
                after: "COPY src /app\nRUN touch /app/main.rs",
            },
            Self::EditAcrossLayers => Text {
                summary: "Appending to a large file from an earlier layer, or editing it in place.",
                why: "`>>`, `tee -a` and `sed -i` put the whole file into the new layer, however little of it changes.",
                remedy: "finish the file in the step that brings it, or in an earlier stage",
                before: "COPY data.csv /data.csv\nRUN echo end >> /data.csv",
                after: "RUN --mount=source=data.csv,target=/in.csv cp /in.csv /data.csv && echo end >> /data.csv",
            },
            Self::DeleteAcrossLayers => Text {
                summary: "Deleting or overwriting files from an earlier layer.",
                why: "A later layer can only hide a file. Everyone who pulls the image still downloads it, and can read it. \
                      That goes for `apt-get purge`, `apk del`, `npm prune` and `yarn cache clean` too, when an earlier \
                      RUN installed what they remove.",
                remedy: "delete the files in the step that makes them, leave them out of the COPY, or use `RUN --mount`",
                before: "COPY src /src\nRUN make -C /src install && rm -rf /src",
                after: "RUN --mount=source=src,target=/src,rw make -C /src install",
            },
            Self::ArchiveLeftInLayer => Text {
                summary: "An archive that is unpacked, and then kept or deleted in a later layer.",
                why: "The image holds the archive as well as its contents.",
                remedy: "delete a download in the RUN that fetches it, let ADD unpack a tar archive, or read the archive through `RUN --mount`",
                before: "COPY sdk.tar.gz /tmp/\nRUN tar -xzf /tmp/sdk.tar.gz -C /opt && rm /tmp/sdk.tar.gz",
                after: "ADD sdk.tar.gz /opt/",
            },
            Self::CopyUpAtStart => Text {
                summary: "An entrypoint that runs `chown`, `chmod`, `mv` or the like on files of the image.",
                why: "Every new container copies those files before its program starts, and keeps the copies on disk. \
                      Lint reads the command, and any shell script from the context that it runs. Paths under a \
                      VOLUME are not counted.",
                remedy: "give the files their owner, mode and place when the image is built",
                before: "COPY src /app\nENTRYPOINT chown -R app /app && exec serve",
                after: "COPY --chown=app src /app\nENTRYPOINT exec serve",
            },
            Self::DatabaseInImage => Text {
                summary: "A large, writable database file in the image, outside any volume.",
                why: "Opening a file of the image for writing copies all of it first, so the first query waits. \
                      The changes are lost with the container.",
                remedy: "keep it in a volume, or copy it with `--chmod=444` and open it read-only",
                before: "COPY app.sqlite /data/",
                after: "COPY app.sqlite /data/\nVOLUME /data",
            },
            Self::PackageCache => Text {
                summary: "A package manager's cache that stays in the image.",
                why: "apt, apk, dnf, yum, pip, Poetry, conda, npm, Yarn, Go, Cargo and Maven keep indexes, downloads or \
                      compiled packages. Only the same RUN can remove them. This is a note, because lint cannot measure the cache and the base image may turn it off.",
                remedy: "turn the cache off, empty it in the same RUN, or mount it",
                before: "RUN apt-get update && apt-get install -y curl",
                after: "RUN apt-get update && apt-get install -y curl && rm -rf /var/lib/apt/lists/*",
            },
            Self::ContextClutter => Text {
                summary: "`.git`, `node_modules`, `vendor`, `.m2` and the like, copied along with the source.",
                why: "They are sent to the builder, stored in a layer, and invalidate the cache whenever they change. \
                      A directory that COPY names itself is not reported. `vendor` is only a note, since some \
                      projects build from it.",
                remedy: "add the directory to `.dockerignore`, or copy only what the image needs",
                before: "COPY . /app",
                after: "COPY src /app/src",
            },
            Self::CopyBeforeInstall => Text {
                summary: "A COPY of the whole source before the dependencies are installed.",
                why: "Any edit to any copied file invalidates the install's cache. Lint knows the system's package \
                      managers and those of Node, Python, Go, Rust, Maven, .NET, PHP and Ruby. An install that has a cache mount, \
                      or repeats an earlier one, is not reported.",
                remedy: "copy the manifests, install, and then copy the rest",
                before: "WORKDIR /app\nCOPY . .\nRUN npm ci",
                after: "WORKDIR /app\nCOPY package*.json ./\nRUN npm ci\nCOPY . .",
            },
            Self::HugeUid => Text {
                summary: "`useradd` with a uid of 100,000 or more.",
                why: "`useradd` writes a record at the uid's offset in `/var/log/lastlog` and `/var/log/faillog`, where the \
                      base image has them. The files are sparse, but a layer stores every hole: 324 bytes for each lower uid.",
                remedy: "add `--no-log-init`",
                before: "RUN useradd --uid 1000000 app",
                after: "RUN useradd --no-log-init --uid 1000000 app",
            },
            Self::NotChecked => Text {
                summary: "Something that lint could not read.",
                why: "A shell script that does not parse, is too deep, or has more than 128 KiB or 1,000 brackets, a SHELL of another kind, a source that is not in the context, an \
                      ignore comment that names no rule, or the steps past lint's limit on work. Everything else is still checked.",
                remedy: "correct the marked text, if it is wrong",
                before: "RUN echo \"unclosed",
                after: "RUN echo \"closed\"",
            },
        }
    }
}
