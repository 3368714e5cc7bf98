"""What a viewer is told of a stack, as other clients change it."""

import os
import shutil
import signal
import threading

import pytest
from sandbox import until

from revl.client.feed import state_feed as feed_module
from revl.client.feed.state_feed import Feed
from revl.client.feed.subscription import Subscription
from revl.client.target import Target
from revl.host.net.ports import clients_of

SERVICES = """
[component.db]
run = "serve db"
ready = { command = "test -e ../open" }
[component.api]
needs = ["db"]
run = "serve api"
"""


class Viewer:
    def __init__(self, box):
        self.feed, self.updates = Feed(Target(box.location)), []
        self.thread = threading.Thread(target=self._collect, daemon=True)
        self.thread.start()

    def _collect(self):
        for update in self.feed:
            self.updates.append(update)

    def sees(self, condition):
        return until(lambda: self.updates and condition(last := self.updates[-1]) and last)


@pytest.fixture
def view(box):
    viewers = []
    yield lambda: viewers.append(Viewer(box)) or viewers[-1]
    for viewer in viewers:
        viewer.feed.close()
        viewer.thread.join(10)
        assert not viewer.thread.is_alive()


def stages(update):
    return {name: event.stage for name, event in update.progress.items()}


def test_a_viewer_follows_a_stack_from_before_its_folder_to_after_its_teardown(box, view):
    box.write(SERVICES)
    early = view()
    assert list(early.sees(lambda u: u.status.state == "down").manifest.components) == ["db", "api"]
    assert not box.state.exists()
    boot = box.start("boot")
    early.sees(lambda u: "db" in u.progress and "waiting for" in u.progress["db"].detail)
    late = view().sees(lambda u: u.change == "boot")
    assert (stages(late), late.waits_for) == ({"db": "starting", "api": "waiting"}, {"api": ["db"]})
    box.touch("open")
    box.finish(boot)
    assert early.sees(lambda u: u.status.state == "up" and u.result).result.started == ["db", "api"]
    # Clients would keep a newer revl from replacing it.
    assert not clients_of(box.status().supervisor, box.location.socket)

    os.kill(box.pid("api"), signal.SIGKILL)
    early.sees(lambda u: u.status.state == "degraded")
    box.kill_supervisor()
    early.sees(lambda u: u.status.state == "orphaned")
    box.revl("boot")
    early.sees(lambda u: u.status.state == "up" and u.status.supervisor)
    box.revl("teardown")
    early.sees(lambda u: u.status.supervisor is None and set(stages(u).values()) == {"down"})
    box.assert_nothing_left()


def test_a_stack_of_tasks_shows_its_last_change_without_a_supervisor(box, view):
    box.write("""[component.a]\nup = 'echo KEY=hidden >> "$REVL_OUTPUT"'\noutputs = ["KEY"]""")
    viewer = view()
    box.revl("boot")
    for one in (viewer, view()):
        one.sees(lambda u: u.status[:2] == ("up", None) and stages(u) == {"a": "up"})
    assert "hidden" not in (box.state / box.location.id / "progress.json").read_text()
    shutil.rmtree(box.state)
    viewer.sees(lambda u: u.status.state == "down")


def test_edits_of_each_of_the_manifests_files_are_noticed(box, view):
    main = 'include = ["more.toml"]\n[component.a]\nup = "true"\nenv_file = "a.env"\n'
    box.write(main).write('[component.b]\nup = "true"', "more.toml").write("X=1", "a.env")
    box.revl("boot")
    viewer = view()
    for file, text, stale in (
        ("more.toml", '[component.b]\nup = "true 2"', ["b"]),
        ("a.env", "X=22", ["a", "b"]),
        ("more.toml", '[component.b]\nup = "true"', ["a"]),
    ):
        viewer.sees(lambda u: u.status.state == "up")
        box.write(text, "saved").folder.joinpath("saved").rename(box.folder / file)
        viewer.sees(lambda u, stale=stale: sorted(one.name for one in u.stale) == stale)
    box.write(main.replace("a.env", "new.env"))
    viewer.sees(lambda u: "new.env does not exist" in u.problem)
    box.write("X=1", "new.env")
    viewer.sees(lambda u: not u.problem and not u.stale)


def test_a_viewer_that_reads_nothing_holds_nothing_up(box):
    box.write(SERVICES + "".join(f'[component.{"t" * 60}{n}]\nup = "true"\n' for n in range(300)))
    box.touch("open")
    box.revl("boot", "db")
    subscription = Subscription(box.location)
    subscription.connect()
    until(lambda: subscription.receive() and subscription.is_accepted)
    box.revl("boot")
    box.revl("teardown")
    box.assert_nothing_left()
    subscription.close()


def test_a_supervisor_of_another_release_is_followed_by_its_files(box, view, monkeypatch):
    box.write(SERVICES).touch("open")
    box.revl("boot", "db")
    newer = {"version": [999], "subscribe": True}
    monkeypatch.setattr("revl.client.feed.subscription.subscription", lambda: newer)
    viewer, supervisor = view(), box.status().supervisor
    viewer.sees(lambda u: u.status.state == "up")
    box.revl("boot")
    last = viewer.sees(lambda u: u.status.state == "up" and "api" in u.status.records.components)
    assert (last.status.supervisor, last.progress) == (supervisor, {})
    box.kill_supervisor()
    viewer.sees(lambda u: u.status.state == "orphaned")


@pytest.mark.parametrize(
    "manifest", [SERVICES, '[component.a]\nup = "true"'], ids=["live", "tasks"]
)
def test_an_idle_feed_sleeps_with_no_time_limit(box, view, monkeypatch, manifest):
    box.write(manifest).touch("open")
    box.revl("boot")
    waits, wait = [], feed_module.PathChanges.wait
    monkeypatch.setattr(
        feed_module.PathChanges, "wait", lambda *given: waits.append(given[1]) or wait(*given)
    )
    view().sees(lambda u: u.result)
    assert until(lambda: waits) and set(waits) == {None}
