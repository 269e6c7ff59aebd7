"""`godex doctor`."""

import logging
import os
import sys
from argparse import Namespace
from pathlib import Path

import msgspec
import yaml

from godex_py.cli.terminal import counted, print_json, printable
from godex_py.config import find_config, home
from godex_py.doctor.findings import Finding
from godex_py.doctor.report import Report, examine


def doctor(arguments: Namespace) -> None:
    logging.getLogger("godex").addHandler(logging.NullHandler())  # a probe provokes refusals, and reports them itself
    path = find_config(arguments.config)
    if arguments.probe and sys.stderr.isatty():
        print("Probing with about a dozen tiny requests...", file=sys.stderr)
    report = examine(path, os.environ, arguments.probe)
    if arguments.json:
        print_json({"ok": not report.problems, **msgspec.to_builtins(report)})
    else:
        _print_report(report, path or home() / "godex.yaml")
    if report.problems:
        raise SystemExit(1)


def _print_report(report: Report, config: Path) -> None:
    _print_findings(report.findings)
    if probe := report.probe:
        print("\n" + printable(f"Probe of {probe.model}: {counted(probe.requests, 'request')}"))
        _print_findings(probe.findings)
    summary = counted(report.problems, "problem") if report.problems else "No problems"
    if warnings := report.count("warning"):
        summary += f", {counted(warnings, 'warning')}"
    print(f"\n{summary}.")
    if probe and probe.override:
        print("\n" + printable(f"# Merge this into {config}, and probe again."))
        print(yaml.safe_dump(probe.override, sort_keys=False, default_flow_style=None, width=120), end="")


def _print_findings(findings: list[Finding]) -> None:
    width = max(len(finding.subject) for finding in findings)
    for finding in findings:
        print(printable(f"{finding.level:7}  {finding.subject:{width}}  {finding.message}"))
        if finding.fix:
            print(printable(f"{'':7}  {'':{width}}  Fix: {finding.fix}"))
