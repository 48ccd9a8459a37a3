"""`trellis run --engine flower`, as a user starts it."""

import re
import shutil
import signal

import pytest

import trellis
from tests.trellis.federation.programs import (
    TRELLIS,
    Program,
    as_flags,
    can_make_namespaces,
    figures,
    rounds_done,
)

SETTINGS = {"sites": 4, "rounds": 12, "seed": 100, "pages": False}
ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?inet_(?:addr|pton)\((?:AF_INET6, )?"([^"]+)"')
LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def simulate(folder, *flags, watch=()):
    """Where it can be had, the run gets a network of its own with nothing but loopback."""
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*TRELLIS, "run", "--engine", "flower", "--out", folder / "run", *flags]
    (folder / "home").mkdir(exist_ok=True)
    prefix = [*(alone if can_make_namespaces() else []), *watch]
    return Program([*prefix, *command], folder / "log", HOME=str(folder / "home"))


@pytest.fixture(scope="module")
def interrupted_then_resumed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulation")
    first = simulate(folder, *as_flags(SETTINGS))
    programs = [first]
    try:
        first.wait_for(lambda: rounds_done(folder / "run"))
        first.process.send_signal(signal.SIGINT)
        first.wait()
        left_by_first = first.survivors()
        stopped_early = not (folder / "run" / "summary.json").exists()

        trace = folder / "trace"
        calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
        strace = ["strace", "-D", "-f", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace]
        second = simulate(folder, "--resume", watch=strace if shutil.which("strace") else ())
        programs.append(second)
        second.wait()
        yield folder, first, second, left_by_first + second.survivors(), stopped_early
    finally:
        for program in programs:
            program.cut_power()


def test_ctrl_c_then_resume_gives_the_local_engines_figures(interrupted_then_resumed):
    folder, first, second, _, stopped_early = interrupted_then_resumed
    assert stopped_early and first.process.returncode != 0
    assert second.process.returncode == 0, second.output
    local = trellis.run(settings=SETTINGS, out=folder / "local")
    assert figures(folder / "run") == figures(local.folder)
    tables = sorted(local.folder.glob("sites/*/scores.csv"))
    assert len(tables) == SETTINGS["sites"]
    for table in tables:
        assert (folder / "run" / table.relative_to(local.folder)).read_text() == table.read_text()


def test_nothing_is_left_behind(interrupted_then_resumed):
    folder, first, second, left, _ = interrupted_then_resumed
    assert not left
    for program in (first, second):
        assert len(program.family) > 10  # Ray's processes were among those watched
        assert program.scratch and not any(path.exists() for path in program.scratch)
    assert not (folder / "home" / ".flwr").exists()


def test_the_log_is_the_runs_own(interrupted_then_resumed):
    folder, _, second, _, _ = interrupted_then_resumed
    own = (folder / "run" / "run.log").read_text()
    assert f"Results are in {folder / 'run'}" in second.output
    assert [line for line in second.output.splitlines() if line not in own] == []


def test_nothing_but_loopback_is_contacted_or_listened_on(interrupted_then_resumed):
    trace = interrupted_then_resumed[0] / "trace"
    if not trace.exists():
        pytest.skip("needs strace")
    ports, hosts = zip(*ADDRESS.findall(trace.read_text()), strict=True)
    assert set(hosts) <= LOOPBACK
    assert "53" not in ports  # a local resolver would pass the question on


def test_a_failed_run_exits_non_zero_with_its_reason(tmp_path):
    # The run fails inside the ServerApp, where `flwr run` itself would exit with 0.
    run = simulate(tmp_path, "--set=deadline=0.001")
    try:
        assert run.wait() == 1
        assert run.output.splitlines()[-1].startswith("error: Waited 0 s for")
        assert "Traceback" not in run.output
        assert not run.survivors()
    finally:
        run.cut_power()
