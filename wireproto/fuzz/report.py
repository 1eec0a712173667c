"""A run's results, as tables and as JUnit XML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from ..errors import printable
from ..protocol.declaration import AnyProtocol
from ..schema.message import Unknown
from .findings import Finding
from .tally import Tally

COMPLETE = "every message is validly sent"


def coverage(protocol: AnyProtocol, tally: Tally) -> list[str]:
    """A table of each message, with how it fared, the states in which it was seen, and those in which it never was."""
    rows = [("message", "from", "times", "accepted", "refused", "seen in", "not seen in")]
    for cls in dict.fromkeys(protocol.messages["client"] + protocol.messages["server"]):
        states = [state for state, row in protocol.table.moves.items() if cls in row]
        senders = ", ".join(side for side, classes in protocol.messages.items() if cls in classes)
        seen = [state for state in states if tally.reached[state, cls]]
        unseen = [] if cls in protocol.table.anytime and seen else [state for state in states if state not in seen]
        times = sum(tally.reached[state, cls] for state in states)
        fates = [f"{counts[cls]:,}" if cls in tally.latest else "" for counts in (tally.accepted, tally.refused)]
        if cls is not Unknown:
            rows.append((cls.__name__, senders, f"{times:,}", fates[0], fates[1], ", ".join(seen), ", ".join(unseen)))
    return _table(rows)


def conformance(rules: Mapping[str, int], findings: Sequence[Finding]) -> list[str]:
    broken = {finding.expected for finding in findings}
    rows = [
        (printable(rule), f"{count:,}", "broken" if rule in broken else "kept") for rule, count in _all(rules, findings)
    ]
    return _table([("rule", "checked", ""), *rows])


def write_junit(
    path: Path,
    name: str,
    seconds: float,
    rules: Mapping[str, int],
    findings: Sequence[Finding],
    known: Sequence[Finding],
    gaps: Sequence[str] | None,
) -> None:
    """A case for each rule. One that only known findings break is skipped."""
    suite = SubElement(root := Element("testsuites"), "testsuite", name=name, time=f"{seconds:.3f}")
    for rule, count in _all(rules, findings):
        case = SubElement(suite, "testcase", classname=name, name=printable(rule), assertions=str(count))
        broken = [finding for finding in findings if finding.expected == rule]
        if shown := [finding for finding in broken if not finding.is_among(known)] or broken:
            tag = "skipped" if shown[0].is_among(known) else "failure"
            SubElement(case, tag, message=printable(shown[0].kind)).text = "\n\n".join(map(str, shown))
    if gaps is not None:
        case = SubElement(suite, "testcase", classname=name, name=COMPLETE)
        if gaps:
            SubElement(case, "error", message="the run is incomplete").text = printable("\n\n".join(gaps), keep="\n")
    suite.set("tests", str(len(suite)))
    for attribute, tag in ("failures", "failure"), ("errors", "error"), ("skipped", "skipped"):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _all(rules: Mapping[str, int], findings: Sequence[Finding]) -> list[tuple[str, int]]:
    """A rule that was broken has been checked, even if nothing counted it."""
    counted = {rule: count for rule, count in rules.items() if count}
    return list((counted | {f.expected: counted.get(f.expected, 1) for f in findings}).items())


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
