"""Keeps gptmagic's widgets alive while a cell blocks. Only this module knows ipykernel's insides.

A kernel reads its shell socket between cells, so a cell that waits for a click would wait for
ever. While it waits, a thread borrows the socket. That thread delivers what is meant for our
widgets, and sets the rest aside, in order, for the kernel to handle afterwards. It is a thread,
and not the cell's own, so that Stop works while one of the user's functions is running.
"""

import asyncio
import builtins
import getpass
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import copy_context
from functools import partial
from typing import Any, NamedTuple, cast

from IPython.core import completer
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell

from gptmagic.runtime.interrupts import uninterrupted
from gptmagic.runtime.patches import on_interrupt, passwords
from gptmagic.runtime.terminal import is_on_a_page
from gptmagic.runtime.threads import DISPATCHERS, is_running

WIDGET_PREFIX = "gptmagic-"
Message = dict[str, Any]

_POLL_MILLISECONDS = 20
_VERSIONS = (6, 7)
_KERNEL_PARTS = ("_publish_status", "comm_manager", "io_loop", "session", "shell_handlers")
_STREAM_PARTS = ("_handle_events", "_init_io_state", "_rebuild_io_state", "_run_callback")
# A page that is reloaded needs these answered before it shows any widget.
_GREETINGS = frozenset({"kernel_info_request", "comm_info_request"})
_WIDGET_CONTROL = "jupyter.widget.control"


class Origin(NamedTuple):
    """The id of a cell, if the front end gives one, and of one execution of it."""

    cell: str | None
    execution: str | None

    def reruns(self, earlier: "Origin") -> bool:
        return bool(self.cell) and self.cell == earlier.cell and self != earlier


class Kernel:
    """The kernel behind `shell`, if it has one."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._kernel: Any = getattr(shell, "kernel", None)
        self._listening_on: set[str] = set()  # the names of shells' threads
        self._own_request: Message | None = None
        self._pid = os.getpid()
        passwords.kernels[:] = [self._kernel]
        _keep_one_iopub_writer(self._kernel)

    @property
    def has_kernel(self) -> bool:
        return self._kernel is not None

    @property
    def is_attended(self) -> bool:
        """Whether a person can answer. nbconvert, papermill and nbval say that none can."""
        is_forked = os.getpid() != self._pid  # the sockets are the parent's
        return not is_forked and bool(self._request.get("content", {}).get("allow_stdin", True))

    @property
    def is_rendering(self) -> bool:
        """Whether Voilà is running the cells. Its visitor can answer once the last has ended."""
        return is_on_a_page() and os.getpid() == self._pid and not self.is_attended

    @property
    def is_working_for_a_widget(self) -> bool:
        """Whether this is a widget's callback, or an `Output` widget takes what is displayed."""
        header = self._request.get("header", {})
        if header.get("msg_type") == "comm_msg":
            return threading.current_thread().name == _shell_name()
        comms = getattr(getattr(self._kernel, "comm_manager", None), "comms", {})
        widgets = (getattr(comm._msg_callback, "__self__", None) for comm in list(comms.values()))
        return any(getattr(widget, "msg_id", "") == header.get("msg_id") for widget in widgets)

    @property
    def is_listening(self) -> bool:
        return _shell_name() in self._listening_on

    @property
    def origin(self) -> Origin:
        """The cell that is running."""
        metadata, header = (self._request.get(part, {}) for part in ("metadata", "header"))
        cell = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
        return Origin(cell, header.get("msg_id"))

    @property
    def can_listen(self) -> bool:
        """Whether the kernel is one that we know, and the caller is what blocks it."""
        if self.is_listening:
            return True
        try:
            from ipykernel._version import version_info

            stream, _ = self._sockets()
            return (
                version_info[0] in _VERSIONS
                and all(hasattr(self._kernel, part) for part in _KERNEL_PARTS)
                and all(hasattr(stream, part) for part in _STREAM_PARTS)
                and stream._recv_callback is not None
                and stream.io_loop.asyncio_loop is asyncio.get_running_loop()
            )
        except (ImportError, AttributeError, KeyError, RuntimeError, TypeError):
            return False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Deliver messages to our widgets, on another thread, for the length of the block."""
        if self.is_listening:  # a function has run a magic of its own
            yield
            return
        listener = _Listener(self._kernel, self._request, *self._sockets())
        with ExitStack() as cleanup:
            with uninterrupted():
                listener.start()
                self._listening_on.add(_shell_name())
                cleanup.callback(self._stop, listener)
            yield

    def listen_while_blocked(self) -> None:
        """Listen until the callback or cell that is running lets the kernel's loop turn."""
        with uninterrupted():
            (listening := ExitStack()).enter_context(self.listening())
            asyncio.get_running_loop().call_soon(listening.close)

    def log(self, text: str) -> None:
        """Write to the server's terminal. A cell's own streams reach the browser."""
        self._kernel.log.error("gptmagic: %s", text)

    @contextmanager
    def replacing_errors(
        self, replace: Callable[[BaseException], Exception | None]
    ) -> Iterator[None]:
        """Send the browser what `replace` gives for an error that is shown, if it gives any."""
        shell = self._kernel.shell
        send = shell._showtraceback

        def show(kind: type, error: BaseException, lines: list[str]) -> None:
            if other := replace(error):
                kind, error, lines = type(other), other, [str(other)]
            send(kind, error, lines)

        shell._showtraceback = show
        try:
            yield
        finally:
            shell._showtraceback = send

    def run_later(self, seconds: float, work: Callable[[], None]) -> None:
        """Do `work` as if it were a cell: on the main thread, busy, and open to Interrupt."""
        loop = self._kernel.io_loop
        loop.add_callback(loop.call_later, seconds, self._run_as_cell, work)

    @contextmanager
    def input_from(self, read: Callable[[str, bool], str]) -> Iterator[None]:
        """Have `read(prompt, is_password)` answer `input()`, which between cells has no page."""

        def request(prompt: str, _ident: object, _parent: object, password: bool = False) -> str:
            return read(prompt, password)

        kernel = self._kernel
        with ExitStack() as cleanup:
            for owner, name, value in (
                (kernel, "_allow_stdin", True),
                (kernel, "_input_request", request),
                (builtins, "input", kernel.raw_input),
                (getpass, "getpass", kernel.getpass),
            ):
                cleanup.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            yield

    def _run_as_cell(self, work: Callable[[], None]) -> None:
        if self.is_listening:  # a function is turning the loop in the middle of a run
            self.run_later(_POLL_MILLISECONDS / 1000, work)
            return
        request = self._own_request = self._kernel.session.msg("comm_msg")
        self._kernel._publish_status("busy", "shell", request)
        try:
            with suppress(KeyboardInterrupt), on_interrupt(signal.default_int_handler):
                work()
        finally:
            self._own_request = None
            self._kernel._publish_status("idle", "shell", request)

    def _stop(self, listener: "_Listener") -> None:
        with uninterrupted():
            self._listening_on.discard(_shell_name())
            listener.stop()

    @property
    def _request(self) -> Message:
        if self._own_request and _shell_name() == threading.main_thread().name:
            return self._own_request
        return self._kernel.get_parent() if hasattr(self._kernel, "get_parent") else {}

    def _sockets(self) -> tuple[Any, Any]:
        """The stream that brings this shell's requests, and the socket for its replies."""
        router = getattr(self._kernel, "shell_channel_thread", None)
        if router is None:  # ipykernel 6
            return self._kernel.shell_stream, self._kernel.shell_stream.socket
        subshell = self._request["header"].get("subshell_id")
        return (
            router.manager.get_shell_channel_to_subshell_pair(subshell).to_stream,
            router.manager.get_subshell_to_shell_channel_socket(subshell),
        )


class _Listener:
    """The thread that reads the kernel's `stream` on behalf of a blocked `request`."""

    def __init__(self, kernel: Any, request: Message, stream: Any, replies: Any) -> None:
        self._kernel = kernel
        self._request = request
        self._stream = stream
        self._replies = replies
        self._set_aside: list[list[Any]] = []
        self._is_stopping = False
        self._thread = threading.Thread(
            target=copy_context().run, args=(self._listen,), name="gptmagic-kernel", daemon=True
        )

    def start(self) -> None:
        # A socket bears one thread at a time, and under nest-asyncio the loop may still turn.
        self._stream.io_loop.remove_handler(self._stream.socket)
        self._stream._handle_events = lambda *_: None
        self._thread.start()

    def stop(self) -> None:
        self._is_stopping = True
        self._thread.join()
        stream = self._stream
        del stream._handle_events
        for frames in self._set_aside:  # the loop is blocked, so this only queues them
            stream._run_callback(stream._recv_callback, frames)
        stream._init_io_state()
        stream._rebuild_io_state()

    def _listen(self) -> None:
        socket = self._stream.socket
        while not self._is_stopping:
            if socket.poll(_POLL_MILLISECONDS):
                self._receive(socket.recv_multipart(copy=False))

    def _receive(self, frames: list[Any]) -> None:
        if not self._is_urgent(frames):
            self._set_aside.append(frames)
            return
        kernel = self._kernel
        try:
            senders, parts = kernel.session.feed_identities(frames, copy=False)
            message = kernel.session.deserialize(parts, copy=False)  # checks the signature
            self._deliver(senders, message)
        except Exception:
            kernel.log.exception("gptmagic could not deliver a message.")
            return
        # A widget holds back its next change until the kernel is idle after its last.
        kernel._publish_status("idle", "shell", message)
        kernel._publish_status("busy", "shell", self._request)

    def _is_urgent(self, frames: list[Any]) -> bool:
        """Whether to deliver it now. Deserializing it here would make it count as a replay."""
        session = self._kernel.session
        try:
            _, (_, header, _, _, content, *_) = session.feed_identities(frames, copy=False)
            kind, fields = session.unpack(header.bytes)["msg_type"], session.unpack(content.bytes)
            if kind not in {"comm_open", "comm_msg", "comm_close"}:
                return kind in _GREETINGS
            comm = self._kernel.comm_manager.comms.get(fields["comm_id"])
            target = comm.target_name if comm else fields.get("target_name")
            return target == _WIDGET_CONTROL or str(fields["comm_id"]).startswith(WIDGET_PREFIX)
        except (ValueError, KeyError, TypeError):  # such as the kernel's own notes to itself
            return False

    def _deliver(self, senders: list[bytes], message: Message) -> None:
        if message["msg_type"] == "comm_msg":
            # The usual handler also fires `post_execute`, which would take a half-drawn figure.
            if comm := self._kernel.comm_manager.comms.get(message["content"]["comm_id"]):
                comm._msg_callback(message)
            return
        handler = self._kernel.shell_handlers[message["msg_type"]]
        if asyncio.iscoroutine(result := handler(self._replies, senders, message)):
            with suppress(StopIteration):  # these coroutines never suspend
                result.send(None)


def _shell_name() -> str:
    """The name of the thread that takes this thread's requests. JupyterLab gives widgets theirs."""
    name = threading.current_thread().name
    return name if name.startswith("subshell-") else threading.main_thread().name


def _keep_one_iopub_writer(kernel: Any) -> None:
    """Keep an interrupt, or Stop, from making the kernel take its IOPub thread for dead.

    Each thread would then write to the socket itself, and our widgets' frames would mix with a
    cell's.
    """
    if thread := getattr(getattr(kernel, "iopub_thread", None), "thread", None):
        thread.is_alive = partial(is_running, thread)


def real_publisher(shell: InteractiveShell) -> Any:
    """What sends displays to the page, even under `%%capture`, which would hide a question."""
    return next(c for c in shell.configurables if isinstance(c, DisplayPublisher))


def publisher_for_cell(publisher: Any) -> Callable[..., None]:
    """`publisher.publish`, in the name of the running cell even after that cell has ended.

    VS Code drops any output, and any update of one, that answers a request of no cell's.
    """
    if not hasattr(publisher, "register_hook"):  # not ipykernel's
        return cast(Callable[..., None], publisher.publish)
    header = publisher.parent_header

    def address(message: Message) -> Message:
        return message | {"parent_header": header}

    def publish(*args: object, **kwargs: object) -> None:
        publisher.register_hook(address)  # for this thread alone
        try:
            publisher.publish(*args, **kwargs)
        finally:
            publisher.unregister_hook(address)

    return publish


@contextmanager
def handling_events(shell: InteractiveShell, **handlers: Callable[..., None]) -> Iterator[None]:
    """Have the shell call these handlers, by the name of their event, during the block."""
    with ExitStack() as undo:
        for event, handler in handlers.items():
            shell.events.register(event, handler)
            undo.callback(shell.events.unregister, event, handler)
        yield


def note_dispatcher() -> None:
    """ipykernel 6 runs every cell in one task, where 7 starts a task for each."""
    with suppress(RuntimeError):  # no loop is running, so this is no kernel
        tasks = asyncio.all_tasks()
        DISPATCHERS.update(task for task in tasks if ".dispatch_queue" in repr(task.get_coro()))


class Matches(NamedTuple):
    """What Tab offers in place of the `typed` text before the cursor.

    Without `names`, it offers those of IPython's own completions for which `fits` holds.
    """

    typed: str
    kind: str
    names: Sequence[str]
    fits: Callable[[completer.Completion], bool] = lambda _: True


@contextmanager
def matching(shell: InteractiveShell, match: Callable[[str, str], Matches]) -> Iterator[None]:
    """Have Tab ask `match(cell, line up to the cursor)`, and Python only if that finds nothing."""
    host: Any = shell.Completer
    python_completions = host.completions

    # A matcher of IPython's cannot hide the others' matches unless it has some of its own.
    def completions(cell: str, cursor: int) -> Iterator[completer.Completion]:
        typed, kind, names, fits = match(cell, cell[:cursor].rpartition("\n")[2])
        found = [completer.Completion(cursor - len(typed), cursor, n, type=kind) for n in names]
        yield from found or filter(fits, python_completions(cell, cursor))

    host.completions = completions
    yield
    host.completions = python_completions
