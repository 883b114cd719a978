use std::fs;
use std::path::Path;

use overply_lint::Rule;

use crate::Project;

#[test]
fn each_rules_examples_break_it_and_keep_it() {
    let project = Project::new();
    project.sized("app.sqlite", 30_000_000).sized(".git/pack", 5_000_000);
    for &rule in Rule::ALL {
        let breaks =
            |body| project.lint(&format!("FROM base\n{body}")).iter().any(|found| found.rule == rule);
        let (before, after) = rule.examples();
        assert!(breaks(before) && !breaks(after), "{rule:?}");
    }
}

#[test]
fn the_pages_are_current() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let index = fs::read_to_string(docs.join("lint.md")).unwrap();
    for &rule in Rule::ALL {
        let path = docs.join(format!("rules/{}.md", rule.name()));
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&path, rule.page()).unwrap();
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), rule.page(), "run this test with UPDATE_DOCS=1");
        let row = format!("| [{0}](rules/{0}.md) | {1} |", rule.name(), rule.summary());
        assert!(index.contains(&row), "docs/lint.md lacks {row}");
    }
    assert_eq!(fs::read_dir(docs.join("rules")).unwrap().count(), Rule::ALL.len());
}

#[test]
fn a_move_is_measured_after_the_ignore_rules() {
    let project = Project::new();
    let body = "COPY . /code\nRUN mkdir /a && mv /code/src/* /a/";
    let expected = |amount| {
        [format!(
            "warning move-across-layers [mv /code/src/* /a/] this mv copies {amount} on Docker, and ships them twice"
        )]
    };
    assert_eq!(project.describe(body), expected("200 files (2.00 MB)"));
    project.file(".dockerignore", "src/lib");
    assert_eq!(project.describe(body), expected("100 files (1.00 MB)"));
}

#[test]
fn files_are_followed_through_the_shell_and_through_stages() {
    let project = Project::new();
    project.file("setup.sh", "#!/bin/sh\nset -e\nchown -R app /app\n");
    for (body, expected) in [
        (
            "ENV D=/app\nCOPY src $D\nRUN set -e; cd \"$D\"; (cd /); mv lib /opt/",
            "[mv lib /opt/] this mv copies 100 files",
        ),
        ("COPY src /app\nRUN for d in lib none; do mv /app/$d /x; done", "this mv copies 100 files"),
        ("COPY src /app\nRUN cp -r /app /b\nRUN [\"mv\", \"/b\", \"/c\"]", "this mv copies 200 files"),
        (
            "COPY src /app\nRUN <<-E\n\techo\n\tsudo chmod -R g+w /app\n\tE",
            "[sudo chmod -R g+w /app] this chmod",
        ),
        ("COPY src /app\nRUN <<E\n#!/bin/bash\nmv /app /b\nE", "[mv /app /b] this mv"),
        ("COPY src /app\nRUN <<E bash -e\nmv /app /b\nE", "[mv /app /b] this mv"),
        ("COPY src /app\nRUN <<E cat > /x; mv /app /b\n(\nE", "[mv /app /b] this mv"),
        ("COPY src /app\nRUN cat <<E > /x && mv /app /b\nmv a b\nE", "[mv /app /b] this mv"),
        (
            "COPY src /app\nRUN find /app/lib -name '*.rs' -print0 | xargs -0 -n 9 chown a",
            "this chown copies 100 files",
        ),
        ("COPY src /app\nRUN find /app -type f -exec touch {} \\;", "this find … touch copies 200 files"),
        (
            "COPY src /app\nRUN chown -R a /app/lib; chmod 600 /app/*.rs",
            "these 2 chmod and chown commands copy 200",
        ),
        (
            "COPY src /app\nCOPY setup.sh /\nRUN /setup.sh",
            "[/setup.sh] the chown on line 3 of /setup.sh copies",
        ),
        ("COPY src /app\nCOPY setup.sh /usr/bin/\nENTRYPOINT [\"setup.sh\"]", "into every new container"),
        (
            "COPY src /app\nFROM base\nCOPY --from=0 /app/lib /lib2\nRUN rm -r /lib2",
            "this rm hides 100 files",
        ),
        ("COPY --parents --exclude=*/lib src/** /p/\nRUN rm -r /p/src", "this rm hides 100 files"),
        (
            "WORKDIR /a\nRUN yarn && yarn cache clean\nRUN chown -R a .",
            "copies what an earlier step installed or downloaded",
        ),
        (
            "RUN curl -fsSLo /a.tgz https://a/b\nRUN tar xf /a.tgz && rm /a.tgz",
            "archive-left-in-layer [rm /a.tgz]",
        ),
        (
            "COPY data.csv /\nRUN true && sed -i s/a/b/ /data.csv",
            "1 file (2.00 MB) on Docker, and ships it twice",
        ),
    ] {
        let found = project.describe(body);
        assert!(found.len() == 1 && found[0].contains(expected), "{body}\n{found:#?}");
    }
}

#[test]
fn what_costs_little_raises_no_alarm() {
    let project = Project::new();
    project.sized("web/node_modules/big", 5_000_000).sized("geo.db", 30_000_000);
    project.file(".dockerignore", "geo.db.bak");
    for body in [
        "COPY small /s\nRUN mv /s /t && chown -R a /t",
        "RUN git clone https://example.com/a /a && mv /a /b && chown -R a /b && rm -r /b",
        "COPY src /app\nRUN mv /app /b && rm -r /b\nFROM base\nCOPY --from=0 /out /out",
        "COPY src /app\nRUN echo 'mv /app /b' \"rm -rf /app\" # mv /app /b",
        "COPY src /app\nRUN chown app /app && rm -rf $UNSET/app /app/$(name) '/app/*' && rm -f /app/lib",
        "COPY src /app\nRUN --mount=type=tmpfs,target=/app rm -rf /app/*",
        "COPY src /app\nVOLUME /app\nCMD chown -R a /app",
        "COPY src /app\nCMD find /app ! -user a -exec chown a {} +",
        "COPY --chown=a src /app\nRUN chown -R a /app",
        "COPY web/node_modules /modules\nCOPY geo.db /",
        "RUN --mount=type=cache,target=/var/lib/apt apt-get update",
        "RUN apt-get update && rm -rf /var/lib/{apt,dpkg} && apk --no-cache add a && dnf -y install a && dnf clean all",
        "ENV PIP_NO_CACHE_DIR=1\nRUN python3 -m pip install a && npm i -g b && rm -rf ~/.npm",
        "RUN apt-get update\nFROM base\nCOPY --from=0 /a /a",
        "WORKDIR /a\nCOPY package.json .\nRUN pnpm i\nCOPY src .\nRUN pnpm i",
        "RUN useradd -u 65532 a && useradd -lmu 1000000 b",
    ] {
        assert_eq!(project.describe(body), [""; 0], "{body}");
    }
}

#[test]
fn a_stage_that_is_not_shipped_is_judged_by_time() {
    let project = Project::new();
    project.sized("src/big", 200_000_000);
    let found = project.describe("COPY src /a\nRUN mv /a /b\nFROM base\nCOPY --from=0 /b /b");
    assert!(found[0].starts_with("warning") && found[0].ends_with("costs time but no space in the image"));
    assert!(project.describe("COPY src /a\nRUN mv /a /b")[0].starts_with("error"));
}

#[test]
fn clutter_is_grouped_by_name() {
    let project = Project::new();
    project.sized("a/node_modules/x/node_modules/y", 1_000_000).sized("b/node_modules/z", 1_000_000);
    let findings = project.lint("FROM base\nCOPY . /app");
    assert_eq!(findings[0].message, "this COPY takes 2 files (2.00 MB) from 2 node_modules directories");
    assert!(findings[0].help.contains("`**/node_modules`") && findings.len() == 1);
}

#[test]
fn lint_goes_on_after_what_it_cannot_read() {
    let found = Project::new().describe("COPY src /a\nRUN if true; then (\nRUN mv /a /b");
    assert!(
        found[0].starts_with("note not-checked") && found[1].starts_with("warning move-across"),
        "{found:#?}"
    );
}

#[test]
fn endless_work_is_cut_short() {
    let loops = "for a in 0 1 2 3 4 5 6 7 8 9; do ".repeat(12) + "a=1; " + &"done; ".repeat(12);
    let found = Project::new().describe(&format!("RUN {loops}"));
    assert!(found[0].starts_with("note not-checked [RUN for"), "{found:#?}");
}

#[test]
fn a_missing_source_is_not_passed_in_silence() {
    let project = Project::new();
    project.file(".dockerignore", "data.csv");
    std::os::unix::fs::symlink("src", project.0.path().join("link")).unwrap();
    assert_eq!(
        project.describe("COPY link/lib optional* data.csv /a/"),
        ["note not-checked [COPY link/lib optional* data.csv /a/] \
          data.csv is not in the context, so what happens to it was not checked"]
    );
}

#[test]
fn comments_ignore_findings() {
    let project = Project::new();
    let rules = |body: &str| {
        let source = format!("FROM base\nCOPY src /a\n{body}\nRUN chown -R a /b");
        project.lint(&source).iter().map(|finding| finding.rule).collect::<Vec<_>>()
    };
    let chown = Rule::ChownAcrossLayers;
    assert_eq!(
        rules("# Overply: ignore=move-across-layers, chown-across-layers -- why\nRUN mv /a /b"),
        [chown]
    );
    assert_eq!(rules("RUN true && \\\n  # overply: ignore=all\n  mv /a /b"), [chown]);
    assert_eq!(rules("RUN mv /a /b\n# overply: ignore-file=all"), []);
    assert_eq!(
        rules("# overply: ignore=mv\nRUN mv /a /b"),
        [Rule::NotChecked, Rule::MoveAcrossLayers, chown]
    );
}
