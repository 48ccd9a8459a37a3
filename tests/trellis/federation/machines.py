"""Machines for a test: network namespaces on a private bridge, each with its own disk."""

import subprocess
from pathlib import Path

from tests.trellis.federation.programs import TRELLIS, Program

# The bridge exists only inside the coordinator's namespace, and has no route to anywhere else.
SUBNET = "10.77.0"
HUB = f"{SUBNET}.1"


class Machine:
    """On this machine, `disks` holds only what `disks / name` holds for the test."""

    def __init__(self, name, disks, logs):
        self.name = name
        self.disk = disks / name
        self.home = disks
        self.logs = logs
        self.programs = []
        self.disk.mkdir(exist_ok=True)
        script = 'mount --bind "$0" "$1" && ip link set lo up && echo && exec cat'
        self.holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", script, self.disk, disks],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline()
        self.view = Path(f"/proc/{self.holder.pid}/root{disks}")  # with its own mounts
        self.enter = ["nsenter", f"--target={self.holder.pid}", "--net", "--mount"]
        self.enter += ["env", f"--chdir={self.home}", f"HOME={self.home}"]

    def call(self, *command):
        return subprocess.check_output([*self.enter, *map(str, command)], text=True)

    def trellis(self, *arguments):
        log = self.logs / f"{self.name}-{len(self.programs)}.log"
        self.programs.append(Program([*self.enter, *TRELLIS, *arguments], log, no_proxy="*"))
        return self.programs[-1]

    def become_hub(self):
        self.call("ip", "link", "add", "hub", "type", "bridge")
        self.call("ip", "address", "add", f"{HUB}/24", "dev", "hub")
        self.call("ip", "link", "set", "hub", "up")

    def connect(self, other, number):
        port = f"port{number}"
        peer = ["peer", "name", "cable", "netns", other.holder.pid]
        self.call("ip", "link", "add", port, "type", "veth", *peer)
        self.call("ip", "link", "set", port, "master", "hub", "up")
        other.call("ip", "address", "add", f"{SUBNET}.{number}/24", "dev", "cable")
        other.call("ip", "link", "set", "cable", "up")

    def switch_off(self):
        for program in self.programs:
            program.cut_power()
        self.holder.communicate()
