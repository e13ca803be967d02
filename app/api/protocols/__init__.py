"""The same stored runs in other frontends' protocols."""

from ..deps import guarded_router

router = guarded_router("protocols")
