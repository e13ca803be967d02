"""What a run held is freed as it ends."""

import gc
import weakref

from tests.support.servers import wait_until
from treadle import Agent, Middleware
from treadle.testing import ScriptedModel, call


def test_a_run_and_its_member_need_no_collector(serve):
    contexts = []

    class Watch(Middleware):
        async def on_end(self, ctx, run):
            contexts.append(weakref.ref(ctx))

    member = Agent(name="clerk", mode="member", model=ScriptedModel("Found."), middleware=[Watch()])
    model = ScriptedModel(call("agent.member.clerk", task="Look."), "Done.")
    api = serve(Agent(model=model, mode="delegator", members={"clerk": member}, middleware=[Watch()]))
    gc.disable()
    try:
        assert api.run("Go")["content"] == "Done."
        assert len(contexts) == 2
        wait_until(lambda: not any(each() for each in contexts), "both runs to be freed", seconds=20)
    finally:
        gc.enable()
