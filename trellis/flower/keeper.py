"""Run one command, and end it and all that it started once standard input closes.

The supervisor holds the other end of that input, so this works however the supervisor ends,
even by SIGKILL. One that was killed leaves its scratch folder, which then goes as well.
Usage: `python keeper.py GRACE_SECONDS SCRATCH COMMAND...`.
"""

import contextlib
import ctypes
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading

import psutil

PR_SET_CHILD_SUBREAPER = 36


def keep(command: list[str], grace: float, scratch: str) -> int:
    """Return the command's status as a shell would. Asked to stop, it gets `grace` seconds."""
    if sys.platform == "linux":
        # Orphans then become this process's children, and can still be found.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    # A queue, because a signal handler cannot safely set an Event.
    reasons_to_stop: queue.SimpleQueue[str] = queue.SimpleQueue()
    signal.signal(signal.SIGTERM, lambda *_: reasons_to_stop.put("signal"))
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    ended, orphaned = threading.Event(), threading.Event()

    def watch_input() -> None:
        if not os.read(sys.stdin.fileno(), 1):  # a supervisor that lives says goodbye
            orphaned.set()
        reasons_to_stop.put("input closed")

    def watch_child() -> None:
        child.wait()
        ended.set()
        reasons_to_stop.put("command ended")

    for watch in (watch_input, watch_child):
        threading.Thread(target=watch, daemon=True).start()
    reasons_to_stop.get()
    if grace:
        child.terminate()
        ended.wait(grace)
    status = -signal.SIGKILL if child.returncode is None else child.returncode
    _kill_descendants()
    if orphaned.is_set():
        shutil.rmtree(scratch, ignore_errors=True)
    return status if status >= 0 else 128 - status


def _kill_descendants() -> None:
    # One may start another just before it dies, so look again until none is left.
    while descendants := psutil.Process().children(recursive=True):
        for process in descendants:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(descendants, timeout=1)


if __name__ == "__main__":
    sys.exit(keep(sys.argv[3:], float(sys.argv[1]), sys.argv[2]))
