"""The OpenAPI document. Generated code is named after it, so a changed name breaks users' builds."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import jsonschema_rs
import pytest

from tests.support.service import ok, refused

OPERATIONS = """
    create_case list_admin_schedules
    decide_approval list_approvals list_tasks send_signal
    cancel_admin_run delete_feedback get_admin_run get_admin_usage get_figures get_model_call list_admin_events
    list_admin_members list_admin_messages list_admin_runs list_model_calls list_replicas list_waiting put_feedback
    cancel_run continue_run create_message create_run create_thread delete_attachment delete_thread fork_thread
    get_agent get_attachment get_attachment_content get_attachment_preview get_attachment_text get_result get_run
    get_thread get_usage health list_agents list_messages list_run_messages list_runs list_threads metrics
    ready resume_ai_sdk run_ag_ui run_ai_sdk stream_events update_thread upload_attachment
    create_staff_message erase_tenant erase_user list_versions switch_version
    create_schedule delete_schedule get_schedule list_schedule_runs list_schedules run_schedule update_schedule
    get_ag_ui_history get_ai_sdk_history get_document_text
    stream_thread_events get_summary
    get_webhook_delivery list_webhook_deliveries resend_webhook_delivery
    search_messages create_memory delete_memory get_memory list_memories update_memory
    create_document delete_document get_document list_documents list_knowledge_bases replace_document search_knowledge
"""


@pytest.fixture(scope="module")
def document(api):
    return ok(api.get("/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    return [operation for path in document["paths"].values() for operation in path.values()]


def validate(document, name, value):
    jsonschema_rs.validate({"$ref": f"#/components/schemas/{name}", "components": document["components"]}, value)


def test_operation_ids_are_pinned(operations):
    assert sorted(operation["operationId"] for operation in operations) == sorted(OPERATIONS.split())


def test_schemas_have_clean_names_and_every_reference_resolves(document):
    names = set(document["components"]["schemas"])
    assert names == set(re.findall(r'#/components/schemas/([^"]+)', json.dumps(document)))
    assert not [name for name in names if not name.isalpha() or "Validation" in name]


def test_every_error_is_a_problem(operations):
    errors = [answer for each in operations for status, answer in each["responses"].items() if status >= "400"]
    problem = {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    assert errors and all(error["content"] == problem for error in errors)


def test_every_example_fits_its_schema(document):
    schemas = document["components"]["schemas"]
    for name in ("NewRun", "NewThread", "NewMessage", "ThreadChanges", "Fork", "Continuation", "AgUiInput", "Problem"):
        validate(document, name, schemas[name]["examples"][0])


def test_real_answers_fit_their_schemas_and_have_just_the_required_fields(api, document):
    result = api.run("delegate add")
    validate(document, "AgentResult", result)
    for name, value in {"Run": result["run"], "Thread": result["thread"], "Message": result["new_messages"][0]}.items():
        assert set(document["components"]["schemas"][name]["required"]) == set(value)
    for line in api.get(result["run"]["events_url"]).iter_lines():
        if line.startswith("data: "):
            validate(document, "ExecutionEvent", json.loads(line[6:]))


def test_a_metadata_key_with_two_values_is_refused(api):
    assert "one value" in refused(api.get("/threads?metadata.a=1&metadata.a=2"), 422)


def test_every_event_is_in_the_manual(document):
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text()
    events = document["components"]["schemas"]["ExecutionEvent"]["discriminator"]["mapping"]
    assert [name for name in events if f"| `{name}` |" not in manual] == []


def test_security_names_the_links_real_parameter_and_only_where_a_link_opens(api, document, operations):
    [parameter] = parse_qs(urlsplit(api.run("hello")["run"]["events_url"]).query)
    assert document["components"]["securitySchemes"]["link"]["name"] == parameter
    by_link = {each["operationId"] for each in operations if {"link": []} in each.get("security", [])}
    assert by_link == {
        "stream_events",
        "stream_thread_events",
        "get_attachment_content",
        "get_attachment_text",
        "get_attachment_preview",
    }
    assert {each["operationId"] for each in operations if "security" not in each} == {"health", "ready"}
