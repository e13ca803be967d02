"""`/knowledge`: bases, their documents, and searching them."""

from typing import Annotated, Self

from fastapi import Query
from pydantic import Field, model_validator

from ...agent.knowledge import Scope
from ...api.bodies import Body, ObjectId
from ...api.deps import Caller, Cursor, Limit, Me, guarded_router
from ...api.problems import documented
from ...core.errors import Conflict, Forbidden, NotFound
from ...core.identity import OPERATOR
from ...core.pages import Page
from ...core.records import JsonObject, Record
from ..search import MAX_QUERY_CHARS
from . import KnowledgeBases
from .base import Base
from .reading import read_attachment
from .records import Content, Document, DocumentText, PassageMatch

router = guarded_router("knowledge")


class KnowledgeBase(Record):
    name: str
    description: str | None
    scope: Scope
    documents: int
    ready: int
    failed: int
    files_to_read: int = Field(description="Of its folder, in the sync that is under way on this replica.")


class PassageMatches(Record):
    data: list[PassageMatch]


class DocumentContent(Body):
    """An uploaded file, or a title and a text."""

    attachment_id: ObjectId | None = None
    title: Annotated[str, Field(min_length=1, max_length=1000)] | None = None
    text: str | None = None
    metadata: JsonObject = Field(default_factory=dict)

    @model_validator(mode="after")
    def _has_one_content(self) -> Self:
        if (self.attachment_id is None) == (self.text is None) or not (self.attachment_id or self.title):
            raise ValueError("give either attachment_id, or title and text")
        return self

    async def read(self, me: Caller) -> Content:
        if not self.attachment_id:
            return Content(self.title or "", self.text or "")
        files = me.runtime.files
        return (await read_attachment(files, await files.get(me.owner, self.attachment_id))).titled(self.title)


class NewDocument(DocumentContent):
    id: ObjectId | None = Field(default=None, description="A document that has this id is replaced.")


async def _readable(me: Caller, name: str) -> Base:
    bases = me.runtime.feature(KnowledgeBases)
    if not (spec := (await bases.visible_to(me.principal, me.is_operator)).get(name)):
        raise NotFound(f"There is no knowledge base {name!r}.", code="knowledge_not_found")
    return bases.base(spec, me.principal)


async def _writable(me: Caller, name: str) -> Base:
    base = await _readable(me, name)
    # Users who have no tenant share a base that is kept for each tenant.
    if base.collection.owner == OPERATOR and not me.oversees(OPERATOR):
        raise Forbidden("This base is shared, so only an operator of the whole service may change it.")
    if base.spec.scope == "tenant" and not (me.is_operator or me.is_trusted):
        raise Forbidden("All of your organisation reads this base, so only an operator or a service key may change it.")
    return base


@router.get("/knowledge")
async def list_knowledge_bases(me: Me) -> Page[KnowledgeBase]:
    """Those of the agents that the caller may use, with how far their documents are."""
    bases, data = me.runtime.feature(KnowledgeBases), []
    for _, spec in sorted((await bases.visible_to(me.principal, me.is_operator)).items()):
        base = bases.base(spec, me.principal)
        counts = dict(zip(("documents", "ready", "failed"), await base.counts(), strict=True))
        to_read = base.folder.files_to_read if base.folder else 0
        data.append(
            KnowledgeBase(
                name=spec.name, description=spec.description, scope=spec.scope, files_to_read=to_read, **counts
            )
        )
    return Page(data=data)


@router.get("/knowledge/{name}/search")
async def search_knowledge(
    name: str,
    me: Me,
    q: Annotated[str, Query(min_length=1, max_length=MAX_QUERY_CHARS, description="Words, in any form and order.")],
    limit: Annotated[int, Query(ge=1, le=100)] = 10,
) -> PassageMatches:
    """The passages that match best. Several may be of one document."""
    return PassageMatches(data=await (await _readable(me, name)).search(q, limit))


@router.get("/knowledge/{name}/text")
async def get_document_text(
    name: str, me: Me, document_id: ObjectId, page: Annotated[int, Query(ge=1)] = 1
) -> DocumentText:
    """What stands around a passage: its page, or the whole of a document that has no pages."""
    return await (await _readable(me, name)).text(document_id, page)


@router.post("/knowledge/{name}/documents", status_code=201, responses=documented(Conflict))
async def create_document(name: str, body: NewDocument, me: Me) -> Document:
    base = await _writable(me, name)
    return await base.put(body.id, await body.read(me), body.metadata)


@router.get("/knowledge/{name}/documents")
async def list_documents(name: str, me: Me, limit: Limit = 50, cursor: Cursor = None) -> Page[Document]:
    """In the order of their ids."""
    return await (await _readable(me, name)).page(limit, cursor)


@router.get("/knowledge/{name}/documents/{document_id:path}")
async def get_document(name: str, document_id: str, me: Me) -> Document:
    return await (await _readable(me, name)).get(document_id)


@router.put("/knowledge/{name}/documents/{document_id:path}", responses=documented(Conflict))
async def replace_document(name: str, document_id: str, body: DocumentContent, me: Me) -> Document:
    """Or add it, if there is none with that id."""
    base = await _writable(me, name)
    return await base.put(document_id, await body.read(me), body.metadata)


@router.delete("/knowledge/{name}/documents/{document_id:path}", status_code=204, responses=documented(Conflict))
async def delete_document(name: str, document_id: str, me: Me) -> None:
    await (await _writable(me, name)).delete(document_id)
