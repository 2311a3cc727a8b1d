"""Has the operating system keep a program from the network, and from every file but those that it is given.

This does not depend on understanding the program's input, and needs neither root nor user namespaces.

On Linux, a seccomp filter refuses to create any socket, and Landlock (Linux 5.13 and later) hides the files. Both apply
to the calling thread and to the processes that the thread starts. So taintwise restricts a new thread, and starts the
program from that thread. On macOS, the program runs under `sandbox-exec`.
"""

import ctypes
import os
import platform
import struct
import sys
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

# The numbers below are from the kernel's headers: linux/prctl.h, seccomp.h, filter.h, audit.h and landlock.h.
_PR_SET_SECCOMP = 22
_PR_SET_NO_NEW_PRIVS = 38
_SECCOMP_MODE_FILTER = 2
_ALLOW = 0x7FFF0000
_FAIL_WITH_EPERM = 0x00050001
_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_FIRST_X32_CALL = 0x40000000
_IO_URING_SETUP = 425
# For each machine: its AUDIT_ARCH value, and the number of its `socket` system call.
_ARCHITECTURES = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}

_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_LANDLOCK_RULE_PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_EVERY_ACCESS = 2**13 - 1  # all that the first version of Landlock can refuse
# What a dynamically linked program needs to start, and the time zones for helm's date functions.
_SYSTEM_PATHS = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/nix/store", "/usr/share/zoneinfo")

_MACOS_WITHOUT_NETWORK = "(version 1) (allow default) (deny network*)"
_MACOS_WITHOUT_FILES = """
(deny file-read-data)
(allow file-read-data (literal "/") (literal (param "PROGRAM")) (subpath (param "FOLDER")) (subpath "/dev")
  (subpath "/usr/lib") (subpath "/usr/share") (subpath "/System/Library") (subpath "/System/Volumes/Preboot")
  (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone"))
"""


class SandboxError(OSError):
    """This system does not offer the sandbox that was asked for."""


class Sandbox(Struct, frozen=True):
    """Keeps a program off the network. With `hides_files`, the program can also read only its working folder."""

    hides_files: bool

    def enter(self, command: Sequence[str], folder: Path) -> list[str]:
        """Apply the sandbox, and return the command that the calling thread must start.

        On Linux, this restricts the calling thread permanently. On macOS, it wraps the command in `sandbox-exec`.
        Raises SandboxError if the system does not offer the sandbox.
        """
        if sys.platform == "darwin":
            profile = _MACOS_WITHOUT_NETWORK
            if self.hides_files:
                profile += _MACOS_WITHOUT_FILES
            paths = ["-D", f"PROGRAM={os.path.realpath(command[0])}", "-D", f"FOLDER={os.path.realpath(folder)}"]
            return ["/usr/bin/sandbox-exec", *paths, "-p", profile, *command]
        if sys.platform != "linux":
            raise SandboxError(f"there is no sandbox for {sys.platform}")
        # Without this promise, only root may restrict itself.
        _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _refuse_sockets()
        if self.hides_files:
            _hide_files_except(command[0], folder)
        return list(command)


def _refuse_sockets() -> None:
    """Install a seccomp filter that makes creating a socket fail, in this thread and in its child processes."""
    if platform.machine() not in _ARCHITECTURES:
        raise SandboxError(f"there is no seccomp filter for {platform.machine()}")
    architecture, socket_call = _ARCHITECTURES[platform.machine()]
    # Each instruction has an operation, how many instructions to skip if true and if false, and an operand.
    instructions = [
        (_LOAD, 0, 0, 4),  # the architecture of the call, since another architecture numbers its calls differently
        (_JUMP_IF_EQUAL, 0, 5, architecture),
        (_LOAD, 0, 0, 0),  # the number of the call
        (_JUMP_IF_AT_LEAST, 3, 0, _FIRST_X32_CALL),
        (_JUMP_IF_EQUAL, 2, 0, socket_call),
        (_JUMP_IF_EQUAL, 1, 0, _IO_URING_SETUP),  # io_uring can create sockets too
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL_WITH_EPERM),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *instruction) for instruction in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    _call("prctl", _PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, program, 0, 0)


def _hide_files_except(program: str, folder: Path) -> None:
    """Use Landlock to deny all file access, except to the program, its folder and the system's libraries."""
    allowed = dict.fromkeys([*_SYSTEM_PATHS, program], _READ_FILE | _EXECUTE)
    allowed[str(folder)] = _READ_FILE | _READ_FOLDER
    allowed[os.devnull] = _READ_FILE | _WRITE_FILE
    handled = struct.pack("Q", _EVERY_ACCESS)
    ruleset = _call("syscall", _LANDLOCK_CREATE_RULESET, handled, len(handled), 0)
    try:
        for path, access in allowed.items():
            if not Path(path).exists():
                continue
            descriptor = os.open(path, os.O_PATH)
            try:
                rule = struct.pack("=Qi", access, descriptor)
                _call("syscall", _LANDLOCK_ADD_RULE, ruleset, _LANDLOCK_RULE_PATH_BENEATH, rule, 0)
            finally:
                os.close(descriptor)
        _call("syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _call(function: str, *arguments: int | bytes) -> int:
    """Call a function of the C library. Bytes are passed as a pointer. Raises SandboxError if the call fails."""
    words = [ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise SandboxError(f"the operating system did not allow the sandbox: {os.strerror(ctypes.get_errno())}")
    return result
