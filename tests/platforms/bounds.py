"""Prints the lower bounds of the given extras as pins. `core` stands for the dependencies."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement


def pins(parts):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    listed = {"core": project["dependencies"], **project["optional-dependencies"]}
    for requirement in (Requirement(line) for part in parts for line in listed[part]):
        bounds = [each.version for each in requirement.specifier if each.operator == ">="]
        if not bounds:
            sys.exit(f"{requirement.name} has no lower bound in pyproject.toml.")
        yield f"{requirement.name}=={bounds[0]}"


if __name__ == "__main__":
    print(*pins(sys.argv[1:]), sep="\n")
