"""Reads the JSON or YAML of a document."""

import json
import re
from functools import lru_cache
from typing import Any

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import BaseResolver

_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(Composer, CParser, SafeConstructor, BaseResolver):
    """YAML as OpenAPI means it: JSON's types, so that `no`, `12:30` and dates stay text.

    The composer is Python's, because the one in C crashes the process on deep nesting.
    """

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        BaseResolver.__init__(self)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Without repeated keys, which merges of merges would multiply."""
        super().flatten_mapping(node)
        node.value = list({id(key): (key, value) for key, value in node.value}.values())


for _tag, _pattern in _PLAIN_SCALARS.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


@lru_cache(maxsize=4)  # each run loads its program anew, and large YAML takes seconds
def parse(text: str) -> Any:
    """The data in `text`, which must not be changed. Raises `ValueError`."""
    try:
        try:
            return json.loads(text)
        except ValueError:
            return _Loader(text).get_single_data()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ValueError(
            " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        ) from None
