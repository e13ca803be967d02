"""Every error that Treadle raises on purpose."""

from typing import Any, ClassVar, Literal


class TreadleError(Exception):
    """A refusal. `code` is stable; `detail` says what to change; `status` is its HTTP status."""

    status: ClassVar[int] = 500
    code = "internal_error"

    def __init__(self, detail: str, *, code: str | None = None, retry_after: int | None = None, **extra: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.retry_after = retry_after
        self.extra = extra


class ConfigurationError(TreadleError, ValueError):
    """An agent, tool, model or setting is set up wrongly."""

    code = "misconfigured"


class Unauthorized(TreadleError):
    """The credentials are missing or wrong."""

    status, code = 401, "unauthorized"


class Forbidden(TreadleError):
    """This caller is not served."""

    status, code = 403, "forbidden"


class NotFound(TreadleError):
    """It does not exist, or belongs to someone else."""

    status, code = 404, "not_found"

    @classmethod
    def of(cls, kind: str, name: str) -> "NotFound":
        return cls(f"There is no {kind} {name!r}.", code=f"{kind}_not_found")


class Conflict(TreadleError):
    """The request does not fit the object's present state."""

    status, code = 409, "conflict"


class TooLarge(TreadleError):
    """The request is past a size limit."""

    status, code = 413, "too_large"


class UnsupportedMediaType(TreadleError):
    """The body is not of the type that this route takes."""

    status, code = 415, "unsupported_media_type"


class InvalidRequest(TreadleError, ValueError):
    """The request is malformed."""

    status, code = 422, "invalid_request"


class Refuse(InvalidRequest):
    """Raise in middleware to refuse a user's message, or later to end the run with this text as its answer."""

    code = "refused"


class TooMany(TreadleError):
    """A limit on runs or tokens is reached."""

    status, code = 429, "too_many"


class Unavailable(TreadleError):
    """The database, the file store or the key set cannot be reached, or the process is stopping."""

    status, code = 503, "unavailable"


class MiddlewareError(TreadleError):
    """A middleware's hook raised, or returned the wrong type."""

    code = "middleware_failed"


class StepError(TreadleError):
    """A workflow's step is used wrongly, or its result cannot be stored."""

    code = "step_invalid"


class OutcomeUnknown(TreadleError):
    """A crash cut a workflow's step short. It may have taken effect, and is not run again."""

    code = "outcome_unknown"


class Denied(TreadleError):
    """A workflow's question was denied, or has expired."""

    code = "denied"


class StructuredOutputError(TreadleError):
    """The model's answer still did not match the schema after every retry."""

    code = "structured_output_invalid"

    def __init__(self, message: str, validation_errors: list[dict[str, Any]], last_response: str | None) -> None:
        super().__init__(message)
        self.message = message
        self.validation_errors = validation_errors
        self.last_response = last_response


ModelFault = Literal[
    "provider_unavailable",  # 5xx, a timeout, a lost connection or a stream cut short
    "provider_rate_limited",
    "provider_quota",  # credit or a daily allowance is spent, so waiting does not help
    "provider_auth",
    "content_filter",  # the provider will not take what was sent
    "provider_rejected",  # any other answer that asking again would not change
    "context_overflow",
    "media_rejected",
    "empty_reply",  # no text and no call
]


class ModelError(TreadleError):
    """A model call failed. Clients see `detail`, so it never holds a key."""

    def __init__(
        self,
        detail: str,
        code: ModelFault = "provider_unavailable",
        *,
        wait: float | None = None,
        retryable: bool | None = None,
        max_images: int | None = None,
    ) -> None:
        super().__init__(detail, code=code)
        self.wait = wait  # seconds that the provider asked us to hold off
        self.max_images = max_images  # how many it takes, where it refused a request for having more
        passing = code in ("provider_unavailable", "provider_rate_limited", "empty_reply")
        self.retryable = passing if retryable is None else retryable


class ToolError(Exception):
    """Raise in a tool to fail with a message that the model and the client see as written."""


class RetryAgentRun(Exception):
    """Raise in a tool to skip the reply's later calls and have the model plan again with this feedback.

    Raise it in a middleware's `on_answer` to ask for another answer.
    """


class StopAgentRun(Exception):
    """Raise in a tool to pause the run with this reason."""
