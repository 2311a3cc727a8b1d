"""A server process that cannot outlive the tests."""

import contextlib
import random
import signal
import socket
import subprocess

from controlplane.waiting import wait_until

_random = random.SystemRandom()  # Tests seed the global generator, and workers must not pick alike.
_handed_out = set()


def free_port():
    """A free loopback port. It is below the ephemeral range, so no outgoing connection takes it during a restart."""
    while True:
        port = _random.randrange(15000, 32000)
        if port in _handed_out:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _handed_out.add(port)
        return port


class Process:
    def __init__(self, command, log_file, ready=lambda: True):
        self.command = [str(word) for word in command]
        self._log_file = log_file
        self._ready = ready
        self._child = None
        self._watchdog = None

    @property
    def pid(self):
        return self._child.pid

    @property
    def running(self):
        return self._child is not None and self._child.poll() is None

    def start(self):
        """Start it unless it runs, and wait until it is ready."""
        if self.running:
            return
        self.stop()
        with self._log_file.open("ab") as log:
            self._child = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        # The pipe closes however this process ends, kill -9 included, and the shell then kills the child.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -9 {self._child.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_until(self._is_up, timeout=180, what=f"{self.command[0]} is ready (see {self._log_file})")

    def stop(self):
        """Kill it, as a crash would."""
        if self._child is None:
            return
        for process in (self._watchdog, self._child):
            process.kill()
            process.wait()
        self._watchdog.stdin.close()
        self._child = self._watchdog = None

    def restart(self):
        self.stop()
        self.start()

    @contextlib.contextmanager
    def frozen(self):
        """Meanwhile its connections stay open, and say nothing."""
        self._child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._child.send_signal(signal.SIGCONT)

    def log(self):
        return self._log_file.read_text(errors="replace")

    def _is_up(self):
        if not self.running:
            raise RuntimeError(f"{self.command[0]} exited:\n{self.log()[-2000:]}")
        return self._ready()
