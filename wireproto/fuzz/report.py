"""A run's results: what it reached, and its findings as JUnit XML."""

from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from ..schema.message import Unknown
from .campaign import Campaign


def coverage(campaign: Campaign) -> list[str]:
    """A table of each message, with the states in which it was seen, and those in which it never was."""
    protocol, reached = campaign.arena.protocol, campaign.explorer.reached
    rows = [("message", "from", "times", "seen in", "not seen in")]
    for cls in dict.fromkeys(protocol.messages["client"] + protocol.messages["server"]):
        states = [state for state, row in protocol.table.moves.items() if cls in row]
        senders = [side for side, classes in protocol.messages.items() if cls in classes]
        seen, times = (
            [state for state in states if reached[state, cls]],
            sum(reached[state, cls] for state in states),
        )
        unseen = [] if cls in protocol.table.anytime and seen else [state for state in states if state not in seen]
        if cls is not Unknown:
            rows.append((cls.__name__, ", ".join(senders), f"{times:,}", ", ".join(seen), ", ".join(unseen)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def write_junit(campaign: Campaign, seconds: float, path: Path) -> None:
    name, findings = f"wireproto fuzz {campaign.arena.protocol.name}", campaign.findings
    counts = {"tests": str(len(findings) or 1), "failures": str(len(findings)), "time": f"{seconds:.3f}"}
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", counts, name=name)
    for finding in findings:
        case = SubElement(suite, "testcase", classname=name, name=f"{finding.kind}: expected {finding.expected}")
        SubElement(case, "failure", message=finding.kind).text = str(finding)
    if not findings:
        SubElement(suite, "testcase", classname=name, name=f"{campaign.cases} cases")
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
