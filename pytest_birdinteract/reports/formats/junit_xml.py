"""A whole run as a JUnit file, with the case names that pytest's own `--junitxml` gives."""

from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pytest_birdinteract.reports.failure import case_properties, failure_text
from pytest_birdinteract.reports.formats.json_report import summary_json
from pytest_birdinteract.reports.item_results import ItemResult
from pytest_birdinteract.reports.notes import alerts_of, provenance_notes
from pytest_birdinteract.reports.summaries import summary_of
from pytest_birdinteract.reports.text import one_line
from pytest_birdinteract.runs.kinds import find_kind
from pytest_birdinteract.runs.store.log import RunLog

_SUITE_COUNTS = ("set_size", "planned", "scored", "complete", "subset")


def junit_report(log: RunLog, *, show_gold: bool) -> str:
    summary = summary_of(log)
    completion = summary.completion
    counts = {
        "tests": completion.planned,
        "failures": completion.scored - completion.passed,
        "errors": completion.errors,
        "skipped": completion.not_played,
    }
    root = Element("testsuites")
    name = one_line(f"birdi.{log.manifest.set_name}")
    suite = SubElement(root, "testsuite", {key: str(count) for key, count in counts.items()}, name=name)
    suite.set("time", f"{sum(record.seconds for record in log.records.values()):.3f}")
    suite.set("timestamp", one_line(log.manifest.created))
    _add_properties(suite, _suite_properties(log))
    for result in summary.results:
        case_name = one_line(f"{find_kind(log.manifest.kind).test_function}[{result.item.id}]")
        _fill_case(SubElement(suite, "testcase", classname=name, name=case_name), result, show_gold)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _suite_properties(log: RunLog) -> list[tuple[str, str]]:
    summary = summary_of(log.as_ended)
    values, keys = summary_json(summary), (*_SUITE_COUNTS, *summary.score_keys)
    figures = [(key, str(values[key]).lower()) for key in keys if values.get(key) is not None]
    if any((refusals := values.get("refusals", {})).values()):
        figures += [(f"{outcome}_refusals", str(count)) for outcome, count in refusals.items()]
    return [*figures, *alerts_of(log), *provenance_notes(log)]


def _fill_case(case: Element, result: ItemResult, show_gold: bool) -> None:
    item, record = result.item, result.record
    case.set("time", f"{record.seconds if record else 0:.3f}")
    if record is None:
        SubElement(case, "skipped", message="not played: the run is incomplete")
        return
    _add_properties(case, case_properties(item, record))
    if not result.passed:
        problem = SubElement(case, "failure" if result.scored else "error", message=result.conclusion)
        problem.text = failure_text(item, record, show_gold=show_gold)


def _add_properties(parent: Element, pairs: Iterable[tuple[str, str]]) -> None:
    properties = SubElement(parent, "properties")
    for name, value in pairs:
        SubElement(properties, "property", name=name, value=one_line(value))
