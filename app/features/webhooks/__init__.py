"""Webhooks: signed events for the operator's own services, each stored in the transaction that causes it."""

from .endpoint import Webhook
from .feature import Webhooks, add_event

__all__ = ["Webhook", "Webhooks", "add_event"]
