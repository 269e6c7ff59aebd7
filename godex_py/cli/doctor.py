"""`godex doctor`: prints the report that `godex_py.doctor` builds."""

import logging
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

import msgspec
import yaml

from godex_py.cli.main import CommandError
from godex_py.cli.terminal import format_count, print_json, printable
from godex_py.config import find_config, home
from godex_py.doctor.findings import Finding
from godex_py.doctor.report import Report, build_report
from godex_py.responses.state.lesson_store import LESSONS_FILE


def run_doctor(arguments: Namespace) -> None:
    """Run the checks, and the probe if one is asked for. Exit with 1 if any finding is a problem."""
    # Keep warnings off the screen: a probe provokes refusals, and reports them itself.
    logging.getLogger("godex").addHandler(logging.NullHandler())
    if arguments.forget:
        _forget_lessons()
    config_path = find_config(arguments.config)
    if arguments.probe and sys.stderr.isatty():
        print("Probing with about a dozen tiny requests...", file=sys.stderr)
    report = build_report(config_path, os.environ, arguments.probe)
    is_ok = report.count("problem") == 0
    if arguments.json:
        print_json({"ok": is_ok, **msgspec.to_builtins(report)})
    else:
        _print_report(report, config_path or home() / "godex.yaml")
    if not is_ok:
        raise SystemExit(1)


def _forget_lessons() -> None:
    """Delete the file of lessons. A running gateway notices that on its next turn."""
    path = home() / LESSONS_FILE
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise CommandError(f"{path} cannot be deleted: {error.strerror}") from None
    print("All lessons are forgotten.", file=sys.stderr)


def _print_report(report: Report, config_path: Path) -> None:
    _print_findings(report.findings)
    probe = report.probe
    if probe:
        print("\n" + printable(f"Probe of {probe.model}: {format_count(probe.requests, 'request')}"))
        _print_findings(probe.findings)
    print(f"\n{_summarize(report)}.")
    if probe and probe.override:
        _print_config(probe.override, f"Merge this into {config_path}, and probe again.")
    elif report.override:
        _print_config(report.override, f"To make the lessons permanent, merge this into {config_path}.")


def _print_config(config: dict[str, Any], comment: str) -> None:
    print("\n" + printable(f"# {comment}"))
    print(yaml.safe_dump(config, sort_keys=False, default_flow_style=None, width=120), end="")


def _summarize(report: Report) -> str:
    problems, warnings = report.count("problem"), report.count("warning")
    summary = format_count(problems, "problem") if problems else "No problems"
    if warnings:
        summary += f", {format_count(warnings, 'warning')}"
    return summary


def _print_findings(findings: list[Finding]) -> None:
    subject_width = max(len(finding.subject) for finding in findings)  # subjects are fixed ASCII words
    for finding in findings:
        print(printable(f"{finding.level:7}  {finding.subject:{subject_width}}  {finding.message}"))
        if finding.fix:
            print(printable(f"{'':7}  {'':{subject_width}}  Fix: {finding.fix}"))
