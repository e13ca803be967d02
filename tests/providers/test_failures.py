"""What each vendor's way of saying no means, and how long a silence may last."""

import asyncio
import time

import pytest

from tests.providers.talk import ask, chunk, events, failure, user, whole
from tests.support.mock_provider import Fail, Raw, Silence
from treadle.core.models import Media

IMAGE = Media("image", "image/png", "a.png", "aGk=")


def gemini(quota):
    details = [{"violations": [{"quotaId": f"GenerateRequests{quota}PerProjectPerModel"}]}, {"retryDelay": "34s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return whole([{"error": {"code": 429, "message": message, "details": details}}], 429)


async def test_failures_say_whether_and_when_to_try_again(mock):
    limited, daily = "provider_rate_limited", "Rate limit reached on tokens per day (TPD)."
    within = {"error": {"code": "rate_limit_exceeded", "message": "Please try again in 250ms."}}
    for step, *expected in [
        (gemini("PerMinute"), limited, True, 34),
        (gemini("PerDay"), "provider_quota", False, 34),
        (Fail(429, "Please try again in 1m3.5s."), limited, True, 63.5),
        (Fail(429, "Please retry after 6 seconds."), limited, True, 6),
        (events(within), limited, True, 0.25),
        (Fail(429, headers={"Retry-After-Ms": 1500}), limited, True, 1.5),
        (Fail(429, daily, retry_after=20), limited, True, 20),
        (Fail(429, daily, retry_after=4000), "provider_quota", False, 4000),
        (Fail(429, "Rate limit exceeded: free-models-per-day"), "provider_quota", False, None),
        (Fail(402, "Insufficient Balance"), "provider_quota", False, None),
        (Fail(400, "Your credit balance is too low"), "provider_quota", False, None),
        (Fail(529, "Overloaded", retry_after=9), "provider_unavailable", True, 9),
        (Fail(498, "Flex tier capacity exceeded"), "provider_unavailable", True, None),
        (Fail(500, headers={"X-Should-Retry": "false"}), "provider_unavailable", False, None),
        (Fail(400, headers={"x-should-retry": "true"}), "provider_rejected", True, None),
        (
            events(chunk(content="So"), chunk("stop") | {"x_groq": {"error": "over_capacity"}}),
            "provider_unavailable",
            True,
            None,
        ),
    ]:
        mock.script(step)
        error = await failure(mock.model())
        assert [error.code, error.retryable, error.wait] == expected, step


async def test_filters_and_overflows_are_known_in_each_vendors_words(mock, model):
    for step, code in [
        (Fail(400, "The response was filtered.", code="content_filter"), "content_filter"),
        (Fail(400, "Invalid prompt: your prompt was flagged as potentially violating"), "content_filter"),
        (Fail(400, "Output blocked by content filtering policy"), "content_filter"),
        (Fail(400, "Content Exists Risk"), "content_filter"),
        (Fail(403, 'This model requires moderation. Your input was flagged for "violence"'), "content_filter"),
        (Fail(403, "Content violates usage guidelines."), "content_filter"),
        (Fail(404, "No endpoints found matching your data policy"), "provider_rejected"),
        (Fail(422, "`inputs` tokens + `max_new_tokens` must be <= 8193."), "context_overflow"),
        (Fail(400, "Input is too long for requested model."), "context_overflow"),
        (Fail(400, "The decoder prompt is longer than the maximum model length of 4096"), "context_overflow"),
        (Fail(400, "Your request exceeded model token limit: 262144"), "context_overflow"),
    ]:
        mock.script(step)
        assert (await failure(model)).code == code, step


async def test_a_refusal_of_images_says_how_many_are_taken(mock, model):
    message = user()
    media = {message.id: [IMAGE] * 4}
    for words, most in [
        ("At most 1 image(s) may be provided in one prompt.", 1),
        ("Total number of images exceeds the maximum allowed of 8.", 8),
        ("Too many images in request: 51, maximum allowed: 50.", 50),
        ("Exceeded maximum number of images (10) allowed in the request.", 10),
        ("too many images and documents: 21 + 0 > 20", 20),
        ("The image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes", None),
    ]:
        mock.script(Fail(400, words))
        error = await failure(model, message, media=media)
        assert (error.code, error.max_images) == ("media_rejected", most), words
    mock.max_images = 3
    assert (await failure(model, message, media=media)).max_images == 3


class SkippingLoop(asyncio.SelectorEventLoop):
    """Lets minutes pass at once."""

    skipped = 0

    def time(self):
        return super().time() + self.skipped

    def skip(self, seconds):
        self.skipped += seconds
        self.call_soon_threadsafe(lambda: None)


@pytest.fixture
def runner():
    with asyncio.Runner(loop_factory=SkippingLoop) as runner:
        yield runner


def test_a_provider_that_says_nothing_is_given_up_after_two_minutes(mock, model, runner):
    loop = runner.get_loop()
    mock.script(lambda _: loop.skip(121) or Silence())
    error = runner.run(failure(model))
    assert error.retryable and "sent nothing for 120 s" in error.detail


def test_a_model_that_is_alive_may_pause_for_longer(mock, runner):
    loop, seen = runner.get_loop(), []

    def body():
        yield events(chunk(content="One")).body.encode()
        while not seen:
            time.sleep(0.01)
        loop.skip(200)
        time.sleep(0.05)
        yield events(chunk("stop", content=" moment.")).body.encode()

    mock.script(Raw(body()))
    assert runner.run(ask(mock.model(), seen=seen)).text == "One moment."


@pytest.mark.parametrize("options", [{"name": "gpt-6.2-sol"}, {"vendor": "ollama"}, {"timeout": 600}])
def test_a_model_that_is_known_to_start_in_silence_is_waited_for(mock, runner, options):
    loop = runner.get_loop()
    mock.script(lambda _: loop.skip(200) or time.sleep(0.05) or "At last.")
    assert runner.run(ask(mock.model(**options))).text == "At last."
