"""What real programs and hosts do: wrappers, terminal queries, echoed passwords, tight limits."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from ordinary_user import become_ordinary
from sandbox import ROOT, require, until

# Python merges signals that come close together, but its wake-up pipe gets a byte for each.
COUNTER = """
import os, select, signal, subprocess, sys
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
signal.signal(signal.SIGTERM, lambda *_: None)
print("counting", flush=True)
count = len(os.read(reader, 9))
while select.select([reader], [], [], 0.7)[0]:
    count += len(os.read(reader, 9))
subprocess.run(["note", sys.argv[1], str(count)])
"""
WRAPPER = """
import os, signal, subprocess, sys, time
def on_term(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.05)
    if sys.argv[1] == "group":
        os.killpg(0, signal.SIGTERM)
    elif sys.argv[1] != "keeps":
        child.terminate()
    if sys.argv[1] == "leaves":
        os._exit(0)
signal.signal(signal.SIGTERM, on_term)
child = subprocess.Popen(sys.argv[2:])
child.wait()
"""
ASKER = r"""
import os, subprocess, time, tty
tty.setraw(0)
for *pieces, last in [
    (b"ab\x1b[6n", b"R"),
    (b"\x1b[999;999H\x1b[", b"6n", b"R"),
    (b"\x1b[?u\x1b[c", b"c"),
    (b"\x1b]11;?\x07", b"\x07"),
    (b"\x1b[18t", b"t"),
    (b"\x1b[?2026$p", b"y"),
]:
    for piece in pieces:
        os.write(1, piece)
        time.sleep(0.02)
    answer = b""
    while not answer.endswith(last):
        answer += os.read(0, 1)
    subprocess.run(["note", answer[1:].rstrip(b"\x07")])
print("answered", flush=True)
time.sleep(1000)
"""
# Prints the password whole, then in two pieces, the second once the log has the first.
TELLER = """
password=${CACHE_URL%@*} && password=${password##*:}
start=$(printf %.20s "$password")
note "$password"
echo "url $CACHE_URL"
printf "split $start"
until grep -rq "split $start$" "$REVL_STATE_DIR"/*/logs; do sleep 0.01; done
echo "${password#"$start"} end"
"""


def stop_counters(box, commands, keys=""):
    """Each command wraps the counter, which stands where it has `{}`."""
    box.write(COUNTER, "counter.py").write(WRAPPER, "wrapper.py")
    table = "[component.{}]\nrun = '''{}'''\nready = {{ log = '^counting' }}\n{}\n"
    runs = {name: run.format(f"python counter.py {name}") for name, run in commands.items()}
    box.write("".join(table.format(name, run, keys) for name, run in runs.items()))
    box.revl("run", "true")
    assert sorted(box.events()) == sorted(f"{name} 1" for name in commands)
    box.assert_nothing_left()


def test_a_server_gets_one_signal_beneath_any_wrapper(box):
    commands = {
        way: f"python wrapper.py {way} {{}}" for way in ("passes", "keeps", "leaves", "group")
    }
    commands["nested"] = "python wrapper.py passes python wrapper.py passes {}"
    if shutil.which("timeout"):
        commands["timeout"] = "timeout 1000 {}"
    commands["shell"] = "{}; note went on"
    commands["shell-between"] = "python wrapper.py group sh -c '{}; note went on'"
    stop_counters(box, commands)


@pytest.mark.parametrize("tty", ["false", "true"])
def test_a_server_gets_one_signal_beneath_npm(box, tty):
    require(shutil.which("npm"), "npm is not installed")
    box.write(
        '{"scripts": {"bash": "python counter.py bash", "sh": "python counter.py sh; true"}}',
        "package.json",
    )
    box.env |= {"npm_config_update_notifier": "false", "npm_config_cache": str(box.base / "npm")}
    commands = {shell: f"npm run --script-shell={shell} {shell}" for shell in ("bash", "sh")}
    box.write("progress=false\n", ".npmrc")
    stop_counters(box, commands, f"tty = {tty}")


def test_what_a_step_left_running_gets_one_signal(box):
    box.write(COUNTER, "counter.py").write(WRAPPER, "wrapper.py")
    left = "python wrapper.py passes python counter.py left > out &"
    box.write(f"[component.a]\nup = '{left} until test -s out; do sleep 0.01; done'")
    box.revl("run", "true")
    assert box.events() == ["left 1"]


def test_a_shell_whose_child_has_just_paused_is_not_taken_for_a_wrapper(box):
    from revl.host.platform import system

    shell = box.start("-c", "sleep 1000; true", program=["/bin/sh"], start_new_session=True).pid
    [child] = until(lambda: system.children_of(shell))
    # A shell that is still inside vfork cannot pause until its child has become the program.
    until(lambda: psutil.Process(child).name() == "sleep")
    for _ in range(20):
        os.kill(child, signal.SIGSTOP)
        os.kill(shell, signal.SIGSTOP)
        until(lambda: not system.is_unpaused(shell))
        assert not system.handles_signal(shell, signal.SIGTERM)
        os.killpg(shell, signal.SIGCONT)


def test_a_group_that_a_killed_supervisor_left_paused_is_resumed(box):
    box.write("[component.a]\nrun = '(await go; note heard; sleep 1000); true'").revl("boot")
    os.killpg(box.pid("a"), signal.SIGSTOP)
    box.kill_supervisor()
    box.revl("boot")
    box.touch("go")
    box.await_event("heard")


def test_a_terminal_without_a_viewer_answers_queries(box):
    keys = "tty = true\nready = { log = 'answered', timeout = 15 }"
    box.write(ASKER, "asker.py").write(f"[component.a]\nrun = 'python asker.py'\n{keys}")
    box.revl("run", "true")
    colour = "]11;rgb:0000/0000/0000"
    assert box.events() == ["[1;3R", "[30;120R", "[?1;2c", colour, "[8;30;120t", "[?2026;0$y"]


def test_a_generated_password_is_masked_wherever_output_is_kept(open_box):
    require(shutil.which("redis-server"), "redis-server is not installed")
    box = open_box
    box.script("tell", TELLER)
    box.write("""
        [component.cache]
        use = "redis"
        [component.app]
        needs = ["cache"]
        run = 'tell; await orphaned; tell; await adopted; tell; exec sleep 1000'
        ready = { log = " end" }
        log_file = "app.log"
        [component.bad]
        needs = ["cache"]
        autostart = false
        up = 'tell; printf "%0790d$CACHE_PASSWORD"; false'
    """).revl("boot")
    password = box.events()[0]
    copy = box.folder / "app.log"
    box.kill_supervisor()
    box.touch("orphaned")
    until(lambda: copy.read_text().count(" end\n") == 2)
    excerpt = box.revl("boot", "bad", code=1).stderr
    box.touch("adopted")
    until(lambda: copy.read_text().count(" end\n") == 3)
    box.revl("teardown")
    logs = "".join(path.read_text() for path in Path(box.location.logs).iterdir())
    for text, count in ((copy.read_text(), 3), (excerpt, 1), (logs, 4)):
        assert password[:8] not in text and password[-8:] not in text
        assert text.count("split ******** end") == text.count(":********@") == count


def test_polling_notices_saves_that_send_no_event(box):
    """inotify tells only the folder through which a file was written, and this has two."""
    outside = box.base / "outside"
    outside.write_text("1")
    os.link(outside, box.folder / "source")
    box.write("[component.a]\nrun = 'note $(cat source); exec sleep 1000'\nwatch = ['source']")
    box.revl("boot", env={"WATCHFILES_FORCE_POLLING": "1"})
    for text in "23":
        outside.write_text(text)
        box.await_event(text)


def test_a_folder_whose_name_is_not_utf_8_is_watched(box):
    source = box.folder / "src" / os.fsdecode(b"caf\xe9") / "a"
    source.parent.mkdir(parents=True)
    source.write_text("1")
    box.write("[component.a]\nrun = 'note $(cat src/*/a); exec sleep 1000'\nwatch = ['src']")
    box.revl("boot")
    source.write_text("2")
    box.await_event("2")


@pytest.mark.parametrize("kind", ["ext4", "nfs4", "9p"])
def test_only_mounts_from_elsewhere_are_polled(monkeypatch, tmp_path, kind):
    from revl.host.files import file_watcher, folders

    monkeypatch.setattr(folders, "_file_systems", {tmp_path.stat().st_dev: kind})
    monkeypatch.setattr(os, "uname", lambda: os.uname_result(["Linux"] * 5))
    monkeypatch.delenv("WATCHFILES_FORCE_POLLING", raising=False)
    assert file_watcher._needs_polling({str(tmp_path)}) == (kind != "ext4")


def test_a_spawn_leaves_other_threads_their_files_folder_and_umask(tmp_path):
    script = """
import os, resource, sys, threading
from revl.host.process.spawner import Launch, Spawner
spawner, seen, is_over = Spawner(), set(), False
os.umask(0o077)
def look():
    while not is_over:
        try:
            os.close(fd := os.open(f"{sys.argv[1]}/new", os.O_CREAT, 0o666))
            seen.add((os.getcwd(), os.stat(f"{sys.argv[1]}/new").st_mode & 0o777))
            os.unlink(f"{sys.argv[1]}/new")
        except OSError as error:
            seen.add(error.strerror)
threading.Thread(target=look).start()
launch = Launch(dict(os.environ), sys.argv[1], None, 0o022, 100)
for _ in range(150):
    os.dup(1)
    os.waitpid(spawner.spawn("echo $(ulimit -n) $(umask) $(pwd -P)", launch, 7, 1), 0)
is_over = True
print(seen)
"""
    words = [sys.executable, "-c", script, tmp_path]
    *children, seen = subprocess.check_output(words, cwd="/", text=True).splitlines()
    assert seen == str({("/", 0o600)})
    assert children == [f"100 0022 {tmp_path.resolve()}"] * 150


def test_inputs_are_read_while_more_services_start_than_the_limit_allows_files(box):
    for number in range(3000):
        (box.folder / f"in{number % 6}").mkdir(exist_ok=True)
        (box.folder / f"in{number % 6}" / str(number)).write_text("x")
    service = "[component.s{0}]\nrun = 'sleep 1000'\n"
    task = "[component.t{0}]\nneeds = 's{0}0'\nup = 'touch out{0}'\n"
    task += "inputs = 'in*'\ncreates = 'out{0}'\n"
    box.write("".join([*map(service.format, range(120)), *map(task.format, range(4, 8))]))
    limits = (32, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    box.revl("run", "true", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, limits))
    assert len(list(box.folder.glob("out*"))) == 4


@pytest.mark.parametrize("keys", ["run = 'sleep 1000'", "up = 'true'"], ids=["live", "idle"])
def test_a_read_only_state_folder_is_named(open_box, keys):
    box = open_box.write(f"[component.a]\n{keys}")
    if not os.geteuid():
        become_ordinary(box)
    box.revl("boot")
    subprocess.run(["chmod", "-R", "a-w", box.state], check=True)
    said = box.revl("teardown", code=1).stderr
    subprocess.run(["chmod", "-R", "u+w", box.state], check=True)
    assert f"the state folder {box.location.folder} cannot be written" in said
    box.revl("teardown")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="this system has no /dev/full")
def test_a_full_standard_output_is_named(box):
    with open("/dev/full", "w") as full:
        said = box.write("[component.a]\nup = 'true'").revl("plan", code=1, stdout=full).stderr
    assert "standard output cannot be written: No space left" in said


def test_the_suite_hands_no_ignored_signal_to_its_commands():
    """As under `nohup` or `&`."""
    numbers = (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
    check = (
        f"import signal; assert signal.SIG_IGN not in map(signal.getsignal, {[*map(int, numbers)]})"
    )
    script = (
        f"import conftest, os, sys; os.execv(sys.executable, [sys.executable, '-c', {check!r}])"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=ROOT / "tests",
        preexec_fn=lambda: [signal.signal(number, signal.SIG_IGN) for number in numbers],
        check=True,
    )
