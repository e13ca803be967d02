"""Signed links."""

from contextlib import asynccontextmanager

from fastapi import FastAPI

from tests.security.people import KEY, acting_as, bearer, desk, upload, upload_picture
from tests.support.servers import wait_until
from tests.support.service import Client, ok, read_events, refused, serving
from treadle import Settings, create_app


def test_a_link_opens_one_object_for_reading(api):
    with acting_as(api, "linda") as linda:
        picture, other, run = upload_picture(linda), ok(upload(linda, b"private"), 201), linda.run("Hi")["run"]
    for link in (picture["url"], picture["preview_url"], run["events_url"]):
        assert api.get(link).status_code == 200
    of_picture, of_run = (link.partition("?")[2] for link in (picture["url"], run["events_url"]))
    refused(api.get(f"/attachments/{other['id']}/content?{of_picture}"), 401, "link_invalid")
    refused(api.delete(f"/attachments/{picture['id']}?{of_picture}"), 401)
    refused(api.get(f"/runs/{run['id']}/result?{of_run}"), 401)
    refused(api.post(f"/runs/{run['id']}/cancel?{of_run}"), 401)

    owner, expires, digest = of_picture.removeprefix("sig=").split(".")
    for forged in (f".{expires}.{digest}", f"{owner}.9{expires}.{digest}", f"{owner}.0.{digest}", "é.é.é", "x"):
        refused(api.get(f"/attachments/{picture['id']}/content", params={"sig": forged}), 401, "link_invalid")


def test_a_link_expires_and_cannot_renew_itself(serve):
    api, hasty = serve(desk(), api_keys=KEY), serve(desk(), api_keys=KEY, link_seconds=1)
    link = (run := api.run("Hi", headers=bearer(KEY))["run"])["events_url"]

    def fresh(replica=api):
        return ok(replica.get(f"/runs/{run['id']}", headers=bearer(KEY)))["events_url"]

    wait_until(lambda: fresh() != link, "a later link")
    assert next(read_events(api.get(link))).data["run"]["events_url"] == link
    brief = fresh(hasty)
    wait_until(lambda: api.get(brief).status_code == 401, "the link to expire")
    refused(api.get(brief), 401, "link_expired")
    assert api.get(fresh()).status_code == 200


def test_links_hold_across_restarts_and_replicas_and_under_a_prefix(postgres, tmp_path, api):
    settings = Settings(database_url=postgres.new_database(), data_dir=tmp_path, api_keys=KEY, _env_file=None)

    def host():
        service = create_app([desk()], settings=settings)

        @asynccontextmanager
        async def lifespan(_):
            async with service.router.lifespan_context(service):
                yield

        (outer := FastAPI(lifespan=lifespan)).mount("/my agents", service)
        return serving(outer)

    with host() as first, Client(f"{first.url}/my%20agents", headers=bearer(KEY)) as client:
        links = [ok(upload(client, b"text"), 201)["url"], client.run("Hi")["run"]["events_url"]]
    with host() as second:
        for link in links:
            assert second.get(link).status_code == 200
            refused(api.get(link.removeprefix("/my%20agents")), 401, "link_invalid")  # another deployment
        assert second.get("/my%20agents/docs/swagger-ui.css").status_code == 200
