"""Results as Markdown or JSON."""

import json
import statistics
from dataclasses import asdict

from .results import Results, Target, Unit, show

VERDICTS = {True: "met", False: "**missed**", None: "not measured"}


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def heading(setting: dict[str, str]) -> str:
    lines = [f"- {name}: {value}" for name, value in setting.items()]
    return "\n".join([*lines, "", "Figures are medians; brackets give the least and the greatest sample.", ""])


def _cell(samples: list[float] | None, unit: Unit) -> str:
    if not samples:
        return ""
    least, median, greatest = (show(pick(samples), unit) for pick in (min, statistics.median, max))
    if len(samples) == 1:
        return f"{median} (once)"
    if least == greatest:
        return f"{median} (all)"
    # One unit is enough for both ends.
    number, _, suffix = least.partition(" ")
    return f"{median} ({number if greatest.endswith(f' {suffix}') else least}–{greatest})"


def _verdict(target: Target) -> list[str]:
    measured = "" if target.value is None else show(target.value, target.unit)
    return [target.name, f"{target.relation} {show(target.bound, target.unit)}", measured, VERDICTS[target.met]]


def markdown(results: Results) -> str:
    subjects = list(dict.fromkeys(subject for row in results.samples.values() for subject in row))
    rows = [
        [measure.name, *(_cell(row.get(subject), measure.unit) for subject in subjects)]
        for measure, row in results.samples.items()
    ]
    blocks = [f"### {results.suite}: {results.summary}"]
    if rows:
        blocks.append(table(["", *subjects], rows))
    if results.targets:
        blocks.append(table(["target", "wanted", "measured", ""], [_verdict(target) for target in results.targets]))
    blocks += results.notes
    if results.failure:
        blocks.append(f"**This suite failed.**\n\n```\n{results.failure}\n```")
    return "\n\n".join(blocks) + "\n"


def tally(finished: list[Results]) -> str:
    verdicts = [target.met for results in finished for target in results.targets]
    counts = f"{verdicts.count(True)} met, {verdicts.count(False)} missed, {verdicts.count(None)} not measured"
    took = f"The run took {sum(results.seconds for results in finished) / 60:.1f} minutes."
    return f"Targets: {counts}. {took}" if verdicts else took


def as_json(setting: dict[str, str], finished: list[Results]) -> str:
    suites = {
        results.suite: {
            "measures": [{**asdict(measure), "samples": row} for measure, row in results.samples.items()],
            "targets": [{**asdict(target), "met": target.met} for target in results.targets],
            "notes": results.notes,
            "failure": results.failure,
            "seconds": results.seconds,
        }
        for results in finished
    }
    return json.dumps({"setting": setting, "suites": suites}, indent=2)
