"""End users' JWTs."""

import asyncio

import jwt

from ..core.errors import Unauthorized
from ..settings import Settings


class Tokens:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jwks = jwt.PyJWKClient(str(settings.jwks_url)) if settings.jwks_url else None

    async def subject(self, token: str) -> str:
        settings = self._settings
        try:
            key: jwt.PyJWK | str
            if settings.jwt_secret:
                key, algorithm = settings.jwt_secret.get_secret_value(), "HS256"
            elif self._jwks:
                key = await asyncio.to_thread(self._jwks.get_signing_key_from_jwt, token)
                algorithm = key.algorithm_name
            claims = jwt.decode(
                token,
                key,
                [algorithm],
                options={"require": ["exp", "sub"]},
                issuer=settings.jwt_issuer,
                audience=settings.jwt_audience,
            )
        except jwt.PyJWTError as error:
            raise Unauthorized(f"The token is refused: {error}.") from None
        return str(claims["sub"])
