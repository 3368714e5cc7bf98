"""A signal to `revl run` or `exec` arrives once, and what it cuts short ends first."""

import os
import signal

import pytest
from sandbox import until

STACK = "[component.task]\nup = 'true'\ndown = 'note down'"
# It notes each signal, and takes a moment to end, in which a second one would be noted too.
WORKER = """
import os, signal, sys
def note(text):
    with open(os.environ["SANDBOX"] + "/events", "a") as events:
        events.write(text + "\\n")
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
note("on")
from select import select
patience = None
while select([reader], [], [], patience)[0]:
    note(signal.Signals(os.read(reader, 1)[0]).name)
    patience = 0.4
note("ended")
"""
TWO = "python worker.py; note second"


@pytest.mark.parametrize(
    ("send", "number", "line", "got"),
    [
        (os.kill, signal.SIGTERM, TWO, "SIGTERM"),
        (os.kill, signal.SIGKILL, TWO, "SIGTERM"),
        (os.kill, signal.SIGTERM, "trap 'exit 1' TERM; " + TWO, "SIGTERM"),
        (os.kill, signal.SIGTERM, "trap 'kill $!; wait' TERM; python worker.py & wait", "SIGTERM"),
        (os.kill, signal.SIGINT, "exec python worker.py", "SIGINT"),
        (os.killpg, signal.SIGINT, "exec python worker.py", "SIGINT"),
        (os.killpg, signal.SIGTERM, TWO, "SIGTERM"),
    ],
    ids=["term", "kill", "trap", "passed-on", "int", "group-int", "group-term"],
)
def test_the_command_gets_one_signal_and_ends_before_the_stack(box, send, number, line, got):
    box.write(STACK).write(WORKER, "worker.py")
    client = box.start("run", "--", "sh", "-c", line, start_new_session=True)
    box.await_event("on")
    if send is os.killpg:  # revl acts late, or a copy from it could merge with the first
        client.send_signal(signal.SIGSTOP)
        os.waitpid(client.pid, os.WUNTRACED)
    send(client.pid, number)
    box.await_event(got)
    client.send_signal(signal.SIGCONT)
    box.await_event("down")
    assert box.events() == ["on", got, "ended", "down"]
    box.finish(client, None)
    until(lambda: not box.processes())


def test_a_server_run_by_hand_is_gone_before_the_service_starts_again(box):
    run = f"if [ -e by-hand ]; then rm by-hand; {TWO}; else serve a; fi"
    box.write(f"[component.a]\nrun = '{run}'\nready = {{ log = 'serving' }}").revl("boot")
    box.write(WORKER, "worker.py").write("", "by-hand")
    client = box.start("exec", "a")
    box.await_event("on")
    client.terminate()
    box.await_event("start a", 2)
    assert box.events() == ["start a", "stop a", "on", "SIGTERM", "ended", "start a"]
    box.finish(client, 143)


def test_what_a_command_leaves_after_a_normal_exit_stays(box):
    box.write(STACK).revl("run", "--", "sh", "-c", "(await go; note alive) >/dev/null 2>&1 &")
    box.touch("go")
    box.await_event("alive")
