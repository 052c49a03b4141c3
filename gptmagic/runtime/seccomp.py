"""Denies a Linux process the system calls that reach past Landlock and nono's own filter.

Those leave it free to connect to a Unix socket, such as Docker's, and to change the mode or the
times of any file of its user.
"""

import ctypes
import errno
import os
import platform
import socket
import struct

# The audit number of each architecture, in the order of the numbers below.
ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# fmt: off
_DENIED = {
    "socket": (41, 198),
    # A link could lead an unconfined reader out of the workspace, and a pipe could block it.
    "symlink": (88, None), "symlinkat": (266, 36), "mknod": (133, None), "mknodat": (259, 33),
    # What stays in its process group ends with it.
    "setsid": (112, 157), "setpgid": (109, 154),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469),
    # The kernel's keyring, and what the user's other processes share.
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
}
# fmt: on
_SOCKETPAIR, _PRLIMIT, _UTIMENSAT = (53, 199), (302, 261), (280, 88)
_FIRST_X32_CALL = 0x40000000

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _MODE_FILTER = 22, 38, 2
_CAPABILITY_VERSION = 0x20080522


def restrict() -> None:
    """Filter the calls of this process and its children, and give up any powers of root."""
    libc = ctypes.CDLL(None, use_errno=True)
    steps = _program(platform.machine())
    code = ctypes.create_string_buffer(b"".join(steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    zeros = [ctypes.c_ulong(0)] * 3
    if (
        libc.prctl(_PR_SET_NO_NEW_PRIVS, ctypes.c_ulong(1), *zeros)
        or libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), bytes(24))
        or libc.prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_MODE_FILTER), program, *zeros[:2])
    ):
        raise OSError(number := ctypes.get_errno(), os.strerror(number))


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


_ALLOW, _DENY = _step(_RETURN, 0x7FFF0000), _step(_RETURN, 0x00050000 | errno.EPERM)


def _program(machine: str) -> list[bytes]:
    column = list(ARCHITECTURES).index(machine)
    steps = [_step(_LOAD, _ARCHITECTURE), _step(_IF_EQUAL, ARCHITECTURES[machine], 1), _DENY]
    steps += [_step(_LOAD, _NUMBER), _step(_IF_AT_LEAST, _FIRST_X32_CALL, 0, 1), _DENY]
    rules = {numbers[column]: [_DENY] for numbers in _DENIED.values()}
    # asyncio needs a pair of streams. One of a pair of datagram sockets could send to any other.
    rules[_SOCKETPAIR[column]] = [*_require(1, socket.SOCK_STREAM, mask=0xF), _ALLOW]
    rules[_PRLIMIT[column]] = [*_require(0, 0), _ALLOW]  # its own limits
    rules[_UTIMENSAT[column]] = [*_require(1, 0), *_require(1, 0, half=1), _ALLOW]  # an open file
    for number, rule in rules.items():
        if number is not None:
            steps += [_step(_IF_EQUAL, number, 0, len(rule)), *rule]
    return [*steps, _ALLOW]


def _require(argument: int, value: int, *, mask: int = 0xFFFFFFFF, half: int = 0) -> list[bytes]:
    """Deny the call unless this half of its `argument` has the `value`."""
    offset = _ARGUMENTS + 8 * argument + 4 * half
    return [_step(_LOAD, offset), _step(_AND, mask), _step(_IF_EQUAL, value, 1), _DENY]
