"""`gptscript sys.prompt JSON`: hands a form to the run that started this command.

It runs as a script, with nothing but the standard library.
"""

import json
import os
import shutil
import socket
import sys
from pathlib import Path


def main(arguments: list[str]) -> None:
    if "sys.prompt" not in arguments:
        run_real_gptscript(arguments)
    form = " ".join(arguments[arguments.index("sys.prompt") + 1 :])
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
    others = (f for f in os.get_exec_path() if not Path(f, "..", "shim_client.py").exists())
    if real := shutil.which("gptscript", path=os.pathsep.join(others)):
        os.execv(real, [real, *arguments])
    sys.exit("Only `gptscript sys.prompt JSON` works here. Run other programs with `gptmagic`.")


if __name__ == "__main__":
    main(sys.argv[1:])
