//! Package managers, downloads, and what other stages build.

use crate::Project;

fn project() -> Project {
    let project = Project::new();
    for name in ["go.mod", "Cargo.toml", "pom.xml", "pyproject.toml", "yarn.lock", "web/web.csproj"] {
        project.file(name, "");
    }
    project
}

/// Each body has exactly one finding of `rule`, which has the text beside it.
#[track_caller]
fn assert_found(rule: &str, cases: &[(&str, &str)]) {
    let project = project();
    for (body, expected) in cases {
        let mut found = project.describe(&format!("WORKDIR /app\n{body}"));
        found.retain(|finding| finding.contains(&format!(" {rule} [")));
        assert!(found.len() == 1 && found[0].contains(expected), "{body}\n{found:#?}");
    }
}

#[test]
fn caches_that_stay() {
    assert_found(
        "package-cache",
        &[
            ("RUN yarn --frozen-lockfile --network-timeout 9", "/usr/local/share/.cache/yarn"),
            ("RUN yarn && rm -rf ~/.cache/pip /tmp/*", "yarn leaves"),
            ("RUN go mod download && go build . && go clean -cache", "/go/pkg/mod"),
            ("RUN CGO_ENABLED=0 go build -o /app .", "go-build"),
            ("RUN yarn install --production false --mutex network", "yarn leaves"),
            ("ENV GOPATH=/go\nRUN go install a@latest && go clean -cache", "/go/pkg/mod"),
            ("RUN apk update && apk add --no-cache a", "[apk update]"),
            ("RUN --mount=type=cache,target=/var/cache/apt apt-get update", "/var/lib/apt/lists"),
        ],
    );
}

#[test]
fn clean_up_in_a_later_layer() {
    assert_found(
        "delete-across-layers",
        &[
            (
                "RUN apt-get install -y gcc=1 make\nRUN apt-get -y purge gcc perl",
                "hides gcc, but the layer of line 3",
            ),
            ("RUN apk add --no-cache -t .build gcc\nRUN apk del .build", "this apk del hides .build"),
            ("ENV P='a b'\nRUN dnf -y install $P\nRUN dnf remove $P", "hides a, b,"),
            ("RUN npm install\nRUN npm prune --omit=dev", "this npm prune hides"),
            ("RUN npm ci\nRUN npm ci --omit dev", "this npm ci hides"),
            ("RUN npm ci --omit=optional\nRUN npm prune --omit=dev", "this npm prune hides"),
            ("RUN pip install 'poetry>=2'\nRUN python -m pip uninstall -y poetry", "hides poetry"),
            ("RUN yarn\nRUN yarn cache clean", "hides the cache of Yarn"),
            ("RUN apt-get update\nRUN rm -rf /var/lib/apt/lists/*", "this rm hides the cache of apt"),
            ("RUN pip install a\nRUN rm -rf \"$HOME/.cache\"", "hides the cache of pip"),
        ],
    );
}

#[test]
fn the_source_before_the_dependencies() {
    let steps = [
        "dotnet restore web/web.csproj",
        "cd web && dotnet publish -c Release",
        "cargo build --release",
        "cargo +nightly fetch",
        "dotnet publish web",
        "sh mvnw package",
        "python3 -m poetry install",
        "cd src && go mod tidy",
        "./mvnw -B clean package",
        "mvn dependency:go-offline",
        "uv sync --frozen",
        "poetry install",
        "go mod download && go build .",
    ];
    for step in steps {
        assert_found("copy-before-install", &[(&format!("COPY . .\nRUN {step}"), "copied on line 3")]);
    }
    assert_found("copy-before-install", &[("COPY pom.xml .\nCOPY src src\nRUN mvn package", "on line 4")]);
}

#[test]
fn downloads_and_built_files_are_followed() {
    assert_found(
        "chown-across-layers",
        &[
            ("RUN curl -fLo /bin/tool https://a/tool\nRUN chmod +x /bin/tool", "ships it twice"),
            ("RUN curl -L https://a/$(uname) >tool\nRUN chmod 755 tool", "ships it twice"),
            ("RUN wget https://a/tool && mv tool /usr/local/bin\nRUN chmod +x /usr/local/bin/tool", "twice"),
            ("ADD https://a/tool /tool\nRUN chmod +x /tool", "ships it twice"),
            ("RUN make\nFROM base\nCOPY --from=0 /app /app\nRUN chown -R a /app", "ships it twice"),
            ("FROM base\nCOPY --from=0 /out/dist /srv/\nRUN chown -R a /srv", "ships it twice"),
            ("COPY --from=other/image --chown=a /opt/a /a\nRUN chown -R a:a /a", "no space in the image"),
        ],
    );
    assert_found(
        "move-across-layers",
        &[
            ("RUN curl -LO https://a/tool\nRUN mv ./tool /usr/bin/", "this mv"),
            ("RUN curl -LO \"https://a/$(curl https://a/stable.txt)/tool\"\nRUN mv tool /bin", "this mv"),
            ("RUN curl https://a/b.tgz | tar xz\nRUN mv b-1.2/tool /usr/bin/", "this mv"),
        ],
    );
    assert_found(
        "archive-left-in-layer",
        &[
            ("RUN wget https://a/b.tgz && tar xf b.tgz", "[tar xf b.tgz] /app/b.tgz is unpacked, and stays"),
            ("ADD https://a/b.tar.xz /tmp\nRUN tar -C / -Jxpf /tmp/b.tar.xz", "/tmp/b.tar.xz is unpacked"),
            ("RUN wget https://a/b.deb && dpkg -i b.deb", "/app/b.deb is unpacked"),
            ("COPY sdk.tar.gz /\nRUN tar -C /opt -xf /sdk.tar.gz", "as well: 1 file (3.00 MB)"),
        ],
    );
}

#[test]
fn what_is_in_order_raises_no_alarm() {
    let project = project();
    project.file("berry/.yarnrc.yml", "");
    let long_chain = format!("RUN true{}", " && true".repeat(500));
    for body in [
        "RUN apk add --no-network --virtual .runtime libpq",
        "RUN set -- a b; for name do echo \"$name\"; done; echo \"${X:+(a: ${X})}\"",
        "RUN ((cd /; true) && true); case $A in (a|b) ;; *) x=$(case 1 in 1) echo;; esac);; esac",
        &long_chain,
        "RUN pip install /wheels/*.whl && yarn --version && yarn -v && yarn build",
        "RUN pip config set global.no-cache-dir true\nRUN pip install a",
        "COPY berry/.yarnrc.yml .\nRUN yarn install",
        "RUN yarn && rm -rf \"$(yarn cache dir)\" && npm ci && rm -rf /srv/home/.npm",
        "RUN tidy() { rm -r /var/lib/apt/lists; }; apt-get update; tidy",
        "RUN go mod download\nCMD [\"go\", \"run\", \".\"]",
        "RUN apt-get install -y gcc && apt-get purge -y gcc\nRUN apt-get install -y gcc && apt-get purge -y gcc",
        "RUN apt-get purge -y perl && rm -rf /var/lib/apt/lists/* && yarn cache clean",
        "RUN apk add gcc\nRUN apk del gcc\nFROM base\nCOPY --from=0 /out /out",
        "ENV npm_config_cache=/tmp\nRUN npm ci --omit=dev\nRUN npm prune --omit=dev",
        "COPY web/web.csproj web/\nRUN dotnet restore web/web.csproj\nCOPY . .\nRUN dotnet build web/web.csproj",
        "COPY . .\nRUN go build . && go clean -cache",
        "RUN curl -o /wait.sh https://a/wait && wget -qO- https://a/b\nRUN chmod +x /wait.sh && rm -f ./-",
        "RUN curl -LO https://a/tool && chmod +x tool && mv tool /usr/bin/",
        "RUN wget https://a/b.tgz && tar xf b.tgz && rm b.tgz{,.asc}",
        "RUN wget https://a/b.tgz && tar xf b.tgz && rm \"$FILE\"",
        "RUN wget https://a/b.tgz && tar xf b.tgz && unlink b.tgz",
        "RUN curl https://a/b.tgz | tar xz\nRUN mv conf.sample conf && make && mv tool /bin",
        "RUN curl https://a/b 2>err && wget -O /b https://a/b >log && wget https://a/c.gz && gunzip c.gz\nRUN rm -f err log c.gz",
        "RUN yarn set version berry && yarn install",
        "RUN poetry install --no-root && rm -r ~/.cache\nCOPY . .\nRUN poetry install",
        "COPY go.mod .\nRUN go get -d ./...\nCOPY . .\nRUN go mod download\nFROM base\nCOPY --from=0 /a /a",
        "RUN wget https://a/b.zip && unzip -l b.zip",
        "RUN wget https://a/b.tgz && tar -C /tmp -xf b.tgz && rm -r *.tgz /tmp/b-1\nRUN rm -rf /tmp/*",
        "FROM base\nCOPY --from=0 /out/app /bin/app\nRUN chmod +x /bin/app",
    ] {
        assert_eq!(project.describe(&format!("WORKDIR /app\n{body}")), [""; 0], "{body}");
    }
}

#[test]
fn what_cannot_be_read_gets_a_note_and_no_guess() {
    let project = project();
    project.file("broken.sh", "#!/bin/sh\nif (\n");
    project.file("huge.sh", &format!("#!/bin/sh\n{}", "#\n".repeat(600_000)));
    for body in [
        "COPY broken.sh /\nRUN apt-get update && /broken.sh",
        "COPY huge.sh /\nRUN /huge.sh",
        "SHELL [\"pwsh\", \"-c\"]\nRUN npm ci\nRUN npm prune",
    ] {
        let found = project.describe(body);
        assert!(found.len() == 1 && found[0].starts_with("note not-checked"), "{body}\n{found:#?}");
    }
}
