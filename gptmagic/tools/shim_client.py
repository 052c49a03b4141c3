"""The `gptscript` that a command finds: `sys.prompt JSON` and `getenv NAME [DEFAULT]`.

It runs as a script, with nothing but the standard library.
"""

import base64
import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path


def main(arguments: list[str]) -> None:
    if arguments[:1] == ["getenv"] and len(arguments) in (2, 3):
        print_variable(*arguments[1:])
    elif "sys.prompt" in arguments:
        show_form(" ".join(arguments[arguments.index("sys.prompt") + 1 :]))
    else:
        run_real_gptscript(arguments)


def print_variable(name: str, default: str = "") -> None:
    value = os.fsencode(os.environ.get(name) or default)
    if value.startswith(b'{"_gz":"'):
        value = gzip.decompress(base64.b64decode(json.loads(value)["_gz"]))
    sys.stdout.buffer.write(value)


def show_form(form: str) -> None:
    """Hand `form` to the run that started this command, and print the answer."""
    port, _, token = os.environ["GPTMAGIC_PROMPT"].partition(":")
    try:
        with socket.create_connection(("127.0.0.1", int(port))) as connection:
            connection.sendall(f"{token}\n{json.dumps(form)}\n".encode())
            reply = json.load(connection.makefile())
    except (OSError, ValueError):
        sys.exit("sys.prompt: the call that started this command is over, or refused it.")
    if "error" in reply:
        sys.exit(f"sys.prompt: {reply['error']}")
    sys.stdout.buffer.write(f"{reply['output']}\n".encode(errors="replace"))


def run_real_gptscript(arguments: list[str]) -> None:
    # A run within a command has one of these on the PATH for each level.
    others = (f for f in os.get_exec_path() if not _is_own_folder(Path(f)))
    if real := shutil.which("gptscript", path=os.pathsep.join(others)):
        sys.exit(subprocess.call([real, *arguments]))
    sys.exit("Only `sys.prompt` and `getenv` work here. Run other programs with `gptmagic`.")


def _is_own_folder(folder: Path) -> bool:
    return folder.name.startswith("gptmagic_bin-") or (folder.parent / "shim_client.py").exists()


if __name__ == "__main__":
    main(sys.argv[1:])
