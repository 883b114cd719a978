"""Measures nothing: keeps the servers of the `projects` suite up, to run and profile single commands against them."""

import shlex
import time

from .. import isolation, registry, scenes
from ..lab import Lab
from ..process import log
from ..projects import Revision
from ..results import Results
from .projects import PROJECTS


def perform(lab: Lab, results: Results) -> None:
    enter = lab.binary.with_name(isolation.ENTER)
    scenes.serve(lab, list(PROJECTS.values()))
    lab.serve(lab.fixtures.debian())
    overply, buildkits = lab.overply(), lab.buildkit()
    for case, project in PROJECTS.items():
        app, image = lab.fixtures.app(project.fixture), f"{registry.SOURCE}/{case}-app"
        recipe = project.check_out(app, lab.work / case, Revision())
        for name, variant in [("Dockerfile", project), ("Dockerfile.careless", project.careless())]:
            (recipe.context / name).write_text("\n".join([*variant.dockerfile(app), ""]))
        log(f"{project.name}: edit {recipe.context / project.edited_file}, or copy {app.addition}/* over the context")
        log(shlex.join(map(str, [enter, *overply.command(), "build", "--push", "-t", image, recipe.context])))
        for buildkit in buildkits:
            output = f"--output=type=image,name={image}-buildkit,push=true"
            log(shlex.join(map(str, [enter, *buildkit.build_command(recipe.context, recipe.context), output])))
    log(f"the lab is up until it is interrupted, or {enter} is deleted")
    while enter.exists():
        time.sleep(1)
