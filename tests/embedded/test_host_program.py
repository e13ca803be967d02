"""Treadle inside another program changes nothing that belongs to that program."""

import asyncio
import gc
import threading

from tests.embedded.models import echo
from tests.support.servers import wait_until
from treadle import Agent, Settings, ThreadStore


def test_an_app_leaves_the_garbage_collector_alone(serve):
    threshold, frozen = gc.get_threshold(), gc.get_freeze_count()
    assert serve(Agent(model=echo())).run("Hi")["content"] == "Hi"
    assert gc.get_threshold() == threshold
    assert gc.get_freeze_count() <= frozen  # what pytest's process froze may have been freed since


def test_loops_that_are_closed_by_hand_are_not_patched_and_do_not_pile_up(tmp_path):
    def database_threads():
        gc.collect()
        return sum(thread.name == "treadle-sqlite" for thread in threading.enumerate())

    agent = Agent(model=echo(), session_store=ThreadStore(settings=Settings(data_dir=tmp_path, _env_file=None)))
    before = database_threads()
    for text in "abcde":
        loop = asyncio.new_event_loop()
        result = loop.run_until_complete(agent.run(text, session_id="s"))
        assert "close" not in vars(loop)
        loop.close()
    assert result.content == "a|b|c|d|e"
    wait_until(lambda: database_threads() <= before + 2, "all but the last loop's two connections to close", 10)
