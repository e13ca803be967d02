"""Settings, from the environment or `.env`. `.env.example` says what each one does."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AnyHttpUrl,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from .core.errors import ConfigurationError

KIB, MIB, GIB = 2**10, 2**20, 2**30


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value


CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TREADLE_", env_file=".env", env_file_encoding="utf-8-sig", env_ignore_empty=True, extra="ignore"
    )

    # Storage
    data_dir: Path = Path(".treadle")
    database_url: SecretStr | None = None
    database_pool_size: PositiveInt = 10
    s3_bucket: str | None = None
    s3_endpoint_url: AnyHttpUrl | None = None

    # Access
    api_keys: CommaList = Field(default_factory=list, repr=False)
    jwt_secret: SecretStr | None = None
    jwks_url: AnyHttpUrl | None = None
    jwt_issuer: str | None = None
    jwt_audience: str | None = None
    cors_origins: CommaList = Field(default_factory=list)
    link_seconds: PositiveInt = 3600

    # Runs
    model: str | None = None
    lease_seconds: PositiveFloat = 10
    max_recoveries: NonNegativeInt = 5
    max_runs: PositiveInt = 500
    max_queued_runs: NonNegativeInt = 1000
    shutdown_seconds: NonNegativeFloat = 20
    chunk_retention_seconds: PositiveFloat = 86_400
    unused_upload_seconds: PositiveFloat = 86_400

    # Limits for each user: unset is the default for named users and none for the operator, 0 is none for anyone
    user_max_runs: NonNegativeInt | None = None
    user_max_stored_bytes: NonNegativeInt | None = None
    user_daily_tokens: NonNegativeInt | None = None

    # Limits for each request
    max_attachment_bytes: PositiveInt = 50 * MIB
    max_body_bytes: PositiveInt = 75 * MIB
    max_message_bytes: PositiveInt = 2 * MIB
    max_metadata_bytes: PositiveInt = 64 * KIB
    max_json_depth: Annotated[int, Field(gt=0, le=150)] = 64
    max_attachments_per_message: PositiveInt = 20
    max_image_pixels: PositiveInt = 120_000_000
    extraction_seconds: PositiveFloat = 60
    extraction_memory_bytes: PositiveInt = GIB

    # Logs
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "text", "json"] = "auto"

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ConfigurationError(f"TREADLE_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
