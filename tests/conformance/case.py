"""The cases, and the files that keep what the reference engine did with them."""

import json
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).parent
PROGRAMS = sorted((HERE / "programs").glob("*.gpt"))


@dataclass(frozen=True)
class Case:
    """One `[[case]]` table. README.md explains the fields."""

    topic: str
    name: str
    script: str
    files: dict = field(default_factory=dict)
    served: dict = field(default_factory=dict)
    input: str = ""
    turns: list = field(default_factory=list)
    flags: list = field(default_factory=list)
    env: dict = field(default_factory=dict)
    replies: list = field(default_factory=list)
    check_files: list = field(default_factory=list)
    results_mention: list | None = None
    error_mentions: list | None = None
    reference: dict = field(default_factory=dict)

    def __str__(self):
        return f"{self.topic}/{self.name}"

    def for_reference(self):
        return replace(self, **self.reference)


def all_cases():
    return [
        Case(topic=path.stem, **table)
        for path in sorted((HERE / "cases").glob("*.toml"))
        for table in tomllib.loads(path.read_text(encoding="utf-8"))["case"]
    ]


def read_expected(topic):
    path = HERE / "expected" / f"{topic}.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def write_expected(topic, answers):
    text = json.dumps(answers, indent=1, sort_keys=True)
    (HERE / "expected" / f"{topic}.json").write_text(text + "\n", encoding="utf-8")
