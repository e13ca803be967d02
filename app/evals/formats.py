"""A report as a table, and as JUnit XML."""

import re
from statistics import fmean
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rich.table import Table
from rich.text import Text

from ..core.messages import Usage
from .report import CaseReport, Report

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def _plain(text: str) -> str:
    """XML cannot hold control characters, and a terminal would obey them."""
    return _UNPRINTABLE.sub("\ufffd", text)


def _cost(usage: Usage, runs: int = 1) -> str:
    return "unknown" if usage.cost_usd is None else f"${usage.cost_usd / runs:.4f}{'+' * bool(usage.unpriced_tokens)}"


def _cells(case: CaseReport) -> tuple[str, str, str]:
    """A case's result, and the mean cost and seconds of an attempt."""
    count, seconds = len(case.attempts), [attempt.seconds for attempt in case.attempts]
    result = "pass" if case.passed else "FLAKY" if case.passes else "FAIL"
    spread = f" ({min(seconds):.1f}-{max(seconds):.1f})" * (count > 1)
    return result + f" {case.passes}/{count}" * (count > 1), _cost(case.usage, count), f"{fmean(seconds):.1f}{spread}"


def table(report: Report, earlier: Report | None = None) -> Table:
    shown = Table(box=None, pad_edge=False)
    for heading in "Case", "Result", "Cost", "Seconds", *["Before"] * bool(earlier), "Notes":
        shown.add_column(heading, overflow="fold")
    before = {case.name: case for case in earlier.cases} if earlier else {}
    for case in report.cases:
        result, cost, seconds = _cells(case)
        change = case.change_from(then := before.get(case.name))
        compared = [f"{change}: {', '.join(_cells(then))} s" if then else change] * bool(earlier)
        name, notes = Text(_plain(case.name)), Text(_plain("\n".join([*case.failures(), *case.not_run()])))
        shown.add_row(name, Text(result, "green" if case.passed else "red"), cost, seconds, *compared, notes)
    return shown


def summary(report: Report, earlier: Report | None = None) -> str:
    passes, usage = sum(case.passed for case in report.cases), sum((case.usage for case in report.cases), Usage())
    line = f"{passes} of {len(report.cases)} cases passed. Cost: {_cost(usage)}."
    if not earlier:
        return line
    before = {case.name: case for case in earlier.cases}
    changes = [case.change_from(before.pop(case.name, None)) for case in report.cases]
    counts = ", ".join(f"{changes.count(each)} {each}" for each in ("fixed", "regressed", "new"))
    return f"{line} Since the earlier result: {counts}, {len(before)} gone."


def junit(report: Report) -> bytes:
    failed = sum(not case.passed for case in report.cases)
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="treadle eval", tests=str(len(report.cases)), failures=str(failed))
    for case in report.cases:
        seconds = sum(attempt.seconds for attempt in case.attempts)
        test = SubElement(suite, "testcase", classname="evals", name=_plain(case.name), time=f"{seconds:.3f}")
        if failures := case.failures():
            SubElement(test, "failure", message=_plain(failures[0])).text = _plain("\n".join(failures))
        if not_run := case.not_run():
            SubElement(test, "system-out").text = _plain("\n".join(not_run))
    indent(root)
    xml: bytes = tostring(root, "utf-8", xml_declaration=True)
    return xml
