"""A real kernel, driven as a front end drives it."""

import secrets
import sys
import tempfile
from dataclasses import dataclass, field

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

TIMEOUT = 60


@dataclass
class Result:
    """The reply to one cell, and the messages that it published."""

    reply: dict
    messages: list = field(default_factory=list)

    def of_type(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    @property
    def was_aborted(self):
        return self.reply["status"] == "aborted"

    @property
    def error(self):
        return "\n".join(self.reply["traceback"]) if self.reply["status"] == "error" else None

    @property
    def text(self):
        """Everything that was printed or displayed, as plain text."""
        shown = self.of_type("stream", "display_data", "update_display_data", "execute_result")
        return "".join(c.get("text") or c.get("data", {}).get("text/plain", "") for c in shown)


class Kernel:
    """A kernel in `folder` with gptmagic loaded. `python` is the command that starts Python."""

    def __init__(self, folder, python=(sys.executable,)):
        self.manager = KernelManager()
        if sys.platform != "win32":  # another test can take a TCP port before the kernel binds it
            self.manager.transport = "ipc"
            self.manager.ip = f"{tempfile.gettempdir()}/kernel-{secrets.token_hex(4)}"
        argv = [*python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        self.manager._kernel_spec = KernelSpec(argv=[*argv, "--HistoryManager.enabled=False"])
        self.manager.start_kernel(cwd=str(folder))
        self.client = self.manager.client()
        self.client.start_channels(hb=False)  # on a busy machine it reconnects, like a leak
        self.messages = []

    def __enter__(self):
        self.client.wait_for_ready(TIMEOUT)
        assert self.run("%load_ext gptmagic").error is None
        return self

    def __exit__(self, *_):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def run(self, code, *, attended=False):
        """For a moment after an error the kernel still aborts cells, so it may take two tries."""
        while (result := self.result(self.send(code, attended=attended))).was_aborted:
            pass
        return result

    def send(self, code, *, attended=False):
        """Queue a cell and return its id. Nobody is there unless it is `attended`."""
        return self.client.execute(code, allow_stdin=attended)

    def wait_for(self, wanted):
        """The first published message, past or future, that `wanted` accepts."""
        position = 0
        while True:
            if position == len(self.messages):
                self.messages.append(self.client.get_iopub_msg(timeout=TIMEOUT))
            if wanted(self.messages[position]):
                return self.messages[position]
            position += 1

    def result(self, cell_id):
        """Wait for a cell. Ask for queued cells in the order in which they were sent."""

        def is_own(message):
            return message["parent_header"].get("msg_id") == cell_id

        while not is_own(reply := self.client.get_shell_msg(timeout=TIMEOUT)):
            pass
        self.wait_for(lambda m: is_own(m) and m["content"].get("execution_state") == "idle")
        return Result(reply["content"], list(filter(is_own, self.messages)))
