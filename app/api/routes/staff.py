"""An operator writes into a user's thread."""

import hashlib
from dataclasses import replace
from typing import Annotated

from fastapi import Query

from ...core.encoding import to_json
from ...core.errors import Conflict
from ...core.files import File
from ...core.identity import Principal
from ...core.messages import Author, Message
from ...features.admin import audit
from ..bodies import UserMessage
from ..deps import Key, Operator, guarded_router
from ..links import Grant
from ..problems import documented

router = guarded_router("admin")


@router.post("/admin/threads/{thread_id}/messages", status_code=201, responses=documented(Conflict))
async def create_staff_message(
    thread_id: str,
    body: UserMessage,
    me: Operator,
    user_id: Annotated[str | None, Query(description="Whose thread it is.")] = None,
    tenant: Annotated[str | None, Query(description="That user's tenant. By default, your own.")] = None,
    key: Key = None,
) -> Message:
    """Adds a message whose author is you, as staff. No agent runs, and the next one is told who wrote it."""
    user, files = Principal(user_id, me.tenant_filter(tenant)), me.runtime.files
    message = await body.build(me, "assistant")
    message.author = Author(type="staff", id=me.principal.id)
    message.ensure_backstage().is_from_outside = user.tenant != me.principal.tenant
    # An upload is the operator's own, so the thread gets a copy.
    copies = [File(each.filename, await files.read(each), each.known_encoding) for each in message.attachments]
    message.attachments, message.pending_files = [], (*copies, *message.pending_files)
    # The key is kept among the user's, where it must not meet one of theirs or another operator's.
    own_key = me.key(key and hashlib.sha256(to_json([me.owner, key])).hexdigest(), body)
    (stored,) = await me.runtime.threads.append(user, thread_id, [message], own_key)
    audit(
        me.principal, "wrote a message", message_id=stored.id, thread_id=thread_id, user_id=user_id, tenant=user.tenant
    )
    return replace(me.links, grant=Grant(user.owner)).message(stored)
