"""Error and its kinds."""

from gptmagic.agentscript.coercion import to_string
from gptmagic.agentscript.values import UNDEFINED, Constructor, Error, Value


def _constructor(name: str) -> Constructor:
    def construct(message: Value, options: Value) -> Error:
        error = Error(name, "" if message is UNDEFINED else to_string(message))
        if isinstance(options, dict) and "cause" in options:
            error.details["cause"] = options["cause"]
        return error

    def recognizes(value: Value) -> bool:
        return isinstance(value, Error) and name in ("Error", value.class_name)

    return Constructor(name, recognizes, construct, construct)


CONSTRUCTORS = {
    name: _constructor(name)
    for name in ("Error", "RangeError", "ReferenceError", "SyntaxError", "TypeError", "URIError")
}
