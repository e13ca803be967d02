"""Each folder is one feature, with its tables, its logic and its routes. None imports another's insides."""

from ..service.feature import Feature
from .admin import Admin
from .approvals import Approvals
from .cost import Cost
from .erasure import Erasure
from .evals import Evals
from .knowledge import KnowledgeBases
from .memory import Memories
from .schedules import Schedules
from .search import Search
from .signals import Signals
from .summaries import Summaries
from .tasks import Tasks
from .webhooks import Webhooks

FEATURES: list[type[Feature]] = [
    # One a line, in the order that their middleware stands in.
    Tasks,
    Signals,
    Approvals,
    Schedules,
    Webhooks,
    Cost,
    Admin,
    Evals,
    Erasure,
    Search,
    KnowledgeBases,
    Memories,
    Summaries,  # last, since it looks at the request that `History` is given
]
