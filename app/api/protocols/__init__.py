"""The same stored runs in other projects' protocols. Each has a folder, and the modules here are what they share.

`frontend` is the common ground of AG-UI and the AI SDK, whose routes `router` has.
"""

from fastapi import APIRouter

from . import ag_ui, ai_sdk

router = APIRouter()
router.include_router(ag_ui.router)
router.include_router(ai_sdk.router)
