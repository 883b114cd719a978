"""The ordinary projects: their Dockerfiles, the changes made to them, and what their images must do."""

import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from . import archive, network
from .builders import Recipe
from .fixtures import App, npm_app, python_app
from .fixtures.app import UNEDITED
from .process import check, remove, run

USER_ID = 1000
COPY_EVERYTHING = "COPY . ."


def _clocked(command: str, mount: str = "") -> str:
    """A RUN that prints when its command began and ended, so that no builder's own work counts as the command's."""
    cache = f"--mount=type=cache,target={mount} " if mount else ""
    return f"RUN {cache}date +began=%s.%N && {command} && date +ended=%s.%N"


def command_seconds(output: str) -> float:
    """For how long at least one RUN command was running."""
    marks = sorted({(float(moment), kind) for kind, moment in re.findall(r"(began|ended)=(\d+\.\d{9})", output)})
    seconds, running, previous = 0.0, 0, 0.0
    for moment, kind in marks:
        if running:
            seconds += moment - previous
        running, previous = running + (1 if kind == "began" else -1), moment
    check(running == 0, f"the output lacks the beginning or the end of a RUN command:\n{output[-3000:]}")
    return seconds


def _python_dockerfile(app: App) -> list[str]:
    return [
        f"FROM {app.base.name}",
        f"ENV PIP_NO_INDEX=1 PIP_FIND_LINKS={app.packages_url} PIP_TRUSTED_HOST={network.ADDRESS}",
        _clocked(f"useradd --uid {USER_ID} app"),
        "WORKDIR /app",
        "COPY requirements.txt ./",
        _clocked("python3 -m venv venv && venv/bin/pip install -r requirements.txt", mount="/root/.cache/pip"),
        "COPY src src",
        _clocked("chown -R app:app /app"),
        "USER app",
        'CMD ["venv/bin/gunicorn", "--chdir", "src", "main:app"]',
    ]


def _npm_dockerfile(app: App) -> list[str]:
    return [
        f"FROM {app.base.name} AS manifests",
        f"ENV npm_config_registry={app.packages_url} npm_config_update_notifier=false",
        "WORKDIR /app",
        "COPY package.json package-lock.json ./",
        "FROM manifests AS dependencies",
        _clocked("npm ci --no-audit --omit=dev", mount="/root/.npm"),
        "FROM manifests AS build",
        _clocked("npm ci --no-audit", mount="/root/.npm"),
        "COPY tsconfig.json ./",
        "COPY src src",
        _clocked("npm run build"),
        f"FROM {app.base.name}",
        "WORKDIR /app",
        f"COPY --from=dependencies --chown={USER_ID}:{USER_ID} /app/node_modules node_modules",
        f"COPY --from=build --chown={USER_ID}:{USER_ID} /app/dist dist",
        f"USER {USER_ID}",
        'CMD ["node", "dist/main.js"]',
    ]


@dataclass(frozen=True)
class Revision:
    """A state of a project's files."""

    stamp: str = UNEDITED
    has_addition: bool = False


@dataclass(frozen=True)
class Project:
    name: str
    fixture: str
    dockerfile: Callable[[App], list[str]]
    edited_file: str
    #: Serves one request to itself, and prints the stamp, the answer and whether the added dependency is there.
    self_test: tuple[str, ...]

    def careless(self) -> "Project":
        """The same project, with everything copied before the dependencies are installed."""

        def dockerfile(app: App) -> list[str]:
            lines = self.dockerfile(app)
            first, *later = [line for line in lines if re.match("COPY [^-]", line)]
            return [COPY_EVERYTHING if line == first else line for line in lines if line not in later]

        return replace(self, name=f"careless {self.name}", dockerfile=dockerfile)

    def check_out(self, app: App, context: Path, revision: Revision) -> Recipe:
        """As git does, this gives every file a new time."""
        remove(context)
        for source in [app.context, app.addition] if revision.has_addition else [app.context]:
            shutil.copytree(source, context, copy_function=shutil.copyfile, dirs_exist_ok=True)
        self.edit(app, context, revision)
        return Recipe(context, self.dockerfile(app))

    def edit(self, app: App, context: Path, revision: Revision) -> None:
        text = (app.context / self.edited_file).read_text()
        (context / self.edited_file).write_text(text.replace(UNEDITED, revision.stamp))

    def verify(self, image: str, revision: Revision) -> None:
        # /run is the benchmark's own tmpfs.
        with archive.pulled(image, Path("/run/pulled")) as layout:
            root = layout.unpack()
            # A link's owner decides nothing, and Kaniko's COPY --chown leaves it.
            others = run("find", root / "app", "-mindepth", "1", "!", "-type", "l", "!", "-uid", str(USER_ID))
            check(not others, f"{image} has files with the wrong owner:\n{others[:1000]}")
            printed = run("chroot", f"--userspec={USER_ID}:{USER_ID}", root, *self.self_test).strip()
        wanted = f"{revision.stamp} 42 {'added' if revision.has_addition else 'original'}"
        check(printed == wanted, f"{image} printed {printed!r}, not {wanted!r}")


PYTHON = Project(
    "Python", "python", _python_dockerfile, python_app.EDITED_FILE, ("/app/venv/bin/python", "/app/src/main.py")
)
NPM = Project("npm", "node", _npm_dockerfile, npm_app.EDITED_FILE, ("/usr/bin/node", "/app/dist/main.js"))
