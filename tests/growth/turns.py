"""A way in which threads grow."""

from tests.support.service import ok


def ask_and_regenerate(api, thread, by_fork):
    """Returns the thread that has the second answer."""
    answer = api.run("And then?", thread)["new_messages"][0]["id"]
    if by_fork:
        thread = ok(api.post(f"/threads/{thread}/fork", json={"before_message_id": answer}), 201)["id"]
    api.run(None, thread, replace_from=None if by_fork else answer)
    return thread
