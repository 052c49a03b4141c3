"""Finds a secret that is written out in Python source."""

import ast
import re
from collections.abc import Iterator

from gptmagic.runtime.masking import Secrets

_Literal = ast.Constant | ast.List | ast.Tuple | ast.Set | ast.Dict


def has_hardcoded_secret(node: ast.AST) -> bool:
    """Whether a literal within `node` would be masked if it were the value of a variable."""
    secrets = Secrets()
    for name, value in (pair for part in ast.walk(node) for pair in _named_values(part)):
        if isinstance(value, _Literal):
            texts = [str(each.value) for each in ast.walk(value) if isinstance(each, ast.Constant)]
            # An enum's PASSWORD = "password" is a label.
            secrets.add_fields([text for text in texts if text.lower() != name.lower()], name)
    return secrets.count > 0


def _named_values(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    match node:
        case ast.Constant():  # a URL needs no name to hold a password
            yield "", node
        case ast.Assign(targets, value):
            yield from ((_last_word(target), value) for target in targets)
        case ast.AnnAssign(target, _, default):
            yield _last_word(target), default
        case ast.keyword(str(name), value) | ast.Call(args=[ast.Constant(str(name)), value]):
            yield name, value  # the call is one such as os.getenv(NAME, DEFAULT)
        case ast.Dict(keys, values):
            yield from ((_last_word(k), v) for k, v in zip(keys, values, strict=True) if k)
        case ast.arguments():
            names = [each.arg for each in (*node.posonlyargs, *node.args, *node.kwonlyargs)]
            yield from zip(names[::-1], [*node.defaults, *node.kw_defaults][::-1], strict=False)


def _last_word(node: ast.expr) -> str:
    """The `key` of `self.key`, or of `settings["key"]`."""
    return "".join(re.findall(r"[\w-]+", ast.unparse(node))[-1:])
