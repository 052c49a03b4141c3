"""Record what the reference engine does with the cases and the programs."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.conformance.case import PROGRAMS, Case, all_cases, read_expected, write_expected
from tests.conformance.judge import complaints, observed
from tests.conformance.trial import staged
from tests.conformance.ways import through_command_line


def call(reference, trial, arguments):
    done = subprocess.run(
        [reference, *arguments],
        cwd=trial.folder,
        env=trial.env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=40,
    )
    return done.returncode, done.stdout.decode(), done.stderr.decode()


def record_case(reference, case):
    """Keep the reference's answer, unless there are complaints about it: return those."""
    with tempfile.TemporaryDirectory() as home, staged(case.for_reference(), home) as trial:
        through_command_line(trial, partial(call, reference, trial))
        if found := list(complaints(trial)):
            return found
        write_expected(case.topic, read_expected(case.topic) | {case.name: observed(trial)})
        return []


def record_program(reference, path):
    case = Case("programs", path.stem, path.read_text(encoding="utf-8"))
    answer = {}
    with tempfile.TemporaryDirectory() as home, staged(case, home) as trial:
        for verb, read in [("parse", json.loads), ("fmt", str)]:
            status, output, errors = call(reference, trial, [verb, "main.gpt"])
            if status:
                return [errors]
            answer[verb] = read(output)
    write_expected(case.topic, read_expected(case.topic) | {case.name: answer})
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reference", type=Path, help="the gptscript binary")
    parser.add_argument("only", nargs="*", help="topics or names (default: all)")
    options = parser.parse_args()
    jobs = [(case.topic, case.name, record_case, case) for case in all_cases()]
    jobs += [("programs", path.stem, record_program, path) for path in PROGRAMS]
    jobs = [job for job in jobs if not options.only or set(job[:2]) & set(options.only)]
    refused = 0
    for topic, name, record, subject in jobs:
        if found := record(options.reference.absolute(), subject):
            print(f"{topic}/{name} was not recorded:", *found, sep="\n  ", flush=True)
            refused += 1
    print(f"{len(jobs) - refused} recorded, {refused} not")
    return 1 if refused or not jobs else 0


if __name__ == "__main__":
    sys.exit(main())
