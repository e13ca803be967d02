"""Schemathesis finds no 500, and no answer that the OpenAPI document does not describe."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.security.people import KEY, acting_as, bearer, desk, upload_picture
from treadle import Settings, create_app

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_headers_conformance,
    response_schema_conformance,
]
SCHEMA = schemathesis.openapi.from_dict(create_app([desk()], settings=Settings(_env_file=None)).openapi())
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]


@pytest.mark.slow
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
def test_every_answer_is_in_the_document(api, operation):
    user = operation.label
    with acting_as(api, user) as client:
        run = client.run("refund" if "continue" in operation.path else "Hi")["run"]
        real = {"agent": "desk", "thread_id": run["thread_id"], "run_id": run["id"]}
        if "schedule_id" in operation.path:
            real["schedule_id"] = client.post("/schedules", json={"message": "Hi", "cron": "@yearly"}).json()["id"]
        if "attachment_id" in operation.path:
            real["attachment_id"] = upload_picture(client)["id"]

    @settings(max_examples=10, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode]), st.integers(0, 3))
    def check(case, dice):
        if dice < 3:  # made-up ids would never get past a 404
            case.path_parameters = {name: real.get(name, made_up) for name, made_up in case.path_parameters.items()}
        case.call_and_validate(base_url=api.url, headers=bearer(KEY) | {"X-User-Id": user}, checks=CHECKS)

    check()
