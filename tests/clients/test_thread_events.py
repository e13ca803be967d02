"""`client.js` follows a thread. The scenarios are Node tests, beside this file."""


def test_the_browser_client_follows_a_thread(run, node_modules):
    assert "# pass 2" in run("node", "--test-reporter=tap", "thread-events.test.js")
