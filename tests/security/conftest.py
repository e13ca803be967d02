import pytest

from tests.security.people import KEY, SECRET, desk, pay
from tests.support.service import serving
from treadle import Settings, create_app


@pytest.fixture(scope="package")
def app(tmp_path_factory):
    access = {"api_keys": KEY, "jwt_secret": SECRET, "jwt_tenant_claim": "tenant", "jwt_roles_claim": "roles"}
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), _env_file=None, **access)
    return create_app([desk(pay)], settings=settings)


@pytest.fixture(scope="package")
def api(app):
    """A client without credentials, of a service that takes a key and tokens."""
    with serving(app) as client:
        yield client
