//! The text of rewrites. The command line's tests build them, and compare the images.

use overply_lint::fix;

use crate::{Project, options};

fn fixed(project: &Project, body: &str) -> String {
    let source = fix(&format!("FROM base\n{body}"), &project.context(), &options()).unwrap().source;
    source.strip_prefix("FROM base\n").unwrap().to_owned()
}

#[test]
fn rewrites() {
    let project = Project::new();
    for (before, after) in [
        (
            "WORKDIR /app\n# the source\nCOPY src .\n# its owner\nRUN chown -R app:app /app\nUSER app\n",
            "WORKDIR /app\n# its owner\nRUN chown -R app:app /app\n# the source\nCOPY --chown=app:app src .\nUSER app\n",
        ),
        (
            "COPY src /a/s\nCOPY small /a/t\nRUN adduser -D app \\\n && chown -R app /a \\\n # mode\n && chmod -R 750 /a && make",
            "RUN adduser -D app \\\n && mkdir -p /a/s /a/t \\\n && chown -R app /a \\\n && chmod -R 750 /a\n\
             COPY --chown=app:0 --chmod=750 src /a/s\nCOPY --chown=app:0 --chmod=750 small /a/t\n# mode\nRUN make",
        ),
        ("COPY data.csv /\nRUN chmod +x /data.csv", "COPY --chmod=755 data.csv /\n"),
        (
            "COPY src /tmp/src\nRUN mv /tmp/src /app && make\n",
            "RUN test ! -e /tmp/src && test ! -e /app && mkdir -p /tmp\nCOPY src/ /app/\nRUN make\n",
        ),
        (
            "COPY ./ /code\n# move\nRUN mkdir /a && mv /code/src/* /a/ && mv /code/data.csv /a\n",
            "RUN test ! -e /code/src && test ! -e /code/data.csv && mkdir /a\n\
             COPY --exclude=src/* --exclude=data.csv ./ /code\n# move\nCOPY src/ /a/\nCOPY data.csv /a/data.csv\n",
        ),
    ] {
        assert_eq!(fixed(&project, before), after);
    }
}

#[test]
fn line_ends_case_and_indentation_stay() {
    let source = "\u{feff}from base\r\n  copy src /a\r\n  run chown -R 1:2 /a\r\n";
    let fixed = fix(source, &Project::new().context(), &options()).unwrap();
    assert_eq!(
        fixed.source,
        "\u{feff}from base\r\n  run mkdir -p /a && chown -R 1:2 /a\r\n  copy --chown=1:2 src /a\r\n"
    );
    assert_eq!((fixed.applied, fixed.findings.len()), (1, 0));
}

#[test]
fn what_might_change_the_image_is_left_alone() {
    let project = Project::new();
    for body in [
        "COPY src /a\nRUN make && chown -R a /a",
        "COPY src /a\nRUN chown -R a /a || true",
        "COPY src /a\nRUN chown -R a: /a",
        "COPY src /a\nRUN chmod -R g+w /a",
        "COPY src /a\nRUN chown -R a /a/lib",
        "COPY src /a\nUSER a\nRUN chmod -R 700 /a",
        "COPY src /home/a\nRUN useradd -m a && chown -R a /home/a",
        "COPY src /a\nRUN useradd -m -d /a a && chown -R a /a",
        "COPY src .\nRUN chown -R a lib",
        "ARG D=/a\nCOPY src $D\nRUN chown -R a /a",
        "COPY src /lib/a\nRUN chown -R a /lib/a",
        "COPY --link src /a\nRUN chown -R a /a",
        "COPY data.csv /srv\nRUN chown a /srv",
        "COPY data.csv /opt\nRUN chown -R a /opt",
        "COPY src /a\nRUN mv /a /opt",
        "COPY src /a\nRUN mv /a/* /usr/local/bin/",
        "COPY src /a\nRUN mkdir /a/b && mv /a/lib /a/b",
        "COPY src /a\nRUN mv /a/lib /b/",
        "COPY src /a\nRUN chown -R a /a # && make",
        // These would keep the finding, or trade it for another.
        "WORKDIR /a\nRUN git clone https://a/b\nCOPY src .\nRUN chown -R a /a",
        "COPY src /a\nRUN mv /a /b && chmod -R g+w /b",
        "COPY src /a\n# overply: ignore=all\nRUN mv /a /b",
    ] {
        assert_eq!(fixed(&project, body), body);
    }
    let pinned = "# syntax=docker/dockerfile:1.7\nFROM base\nCOPY src /a\nRUN mv /a/lib /b";
    assert!(project.lint(pinned)[0].fix.is_empty());
    std::fs::hard_link(project.0.path().join("src/0.rs"), project.0.path().join("src/link")).unwrap();
    assert!(project.lint("FROM base\nCOPY src /a\nRUN chown -R a /a")[0].fix.is_empty());
}
