"""What gptmagic changes in the process while a user's function runs, and puts back afterwards.

That is `os.system`, `Thread.start`, `ThreadPoolExecutor.submit`, `sys.stdout`, `sys.stderr`,
`getpass`, `sys.unraisablehook`, the handler of SIGINT, and Python's ways to start a process.
"""

from gptmagic.runtime.patches.signals import (
    DELIVERY_SECONDS,
    interruptible_system,
    losing_no_interrupt,
    on_interrupt,
    send_interrupt,
    takes_signals,
)
from gptmagic.runtime.patches.streams import current_recipient, inherited_recipient, redirected

__all__ = [
    "DELIVERY_SECONDS",
    "current_recipient",
    "inherited_recipient",
    "interruptible_system",
    "losing_no_interrupt",
    "on_interrupt",
    "redirected",
    "send_interrupt",
    "takes_signals",
]
