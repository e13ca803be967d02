"""Events as they are stored: a line each, deflated. They repeat one another so much that a tenth is left."""

import zlib
from collections.abc import Sequence

from ..core.log import Entry

# What most rows have in common. Stored rows cannot be read without it, so it must NEVER change.
_USUAL = (
    b'{"type":"execution_paused","data":{"pause":{"reason":"approval_required","pending":[{"kind":"approval",'
    b'{"type":"tool_selected","data":{"tool_name":"","tool_call_id":"call_","arguments":{}}}\n'
    b'{"type":"tool_executing"{"type":"tool_progress","progress":,"total":null,"message":null'
    b'{"type":"tool_result","result":\x01json:t_,"duration_ms":{"type":"llm_thinking_chunk","thinking_chunk":"'
    b'{"type":"execution_start","run_id":"","timestamp":"20Z","data":{"run":{"id":"","thread_id":"thread_",'
    b'"status":"running","stop_reason":null,"termination_reason":null,"pause":null,"wait":null,"error":null,'
    b'"usage":{"prompt_tokens":0,"completion_tokens":0,"total_tokens":0,"cached_tokens":0,"finished_at":null}}}\n'
    b'{"type":"iteration_start","run_id":"","timestamp":"20Z","data":{"iteration_number":1,"max_iterations":10}}\n'
    b'{"type":"llm_request","run_id":"","timestamp":"20Z","data":{"model":"","message_count":1}}\n'
    b'{"type":"llm_response","run_id":"","latency_ms":,"finish_reason":"stop"}}\n'
    b'{"type":"message_created","run_id":"","timestamp":"20Z","data":{"message":\x01message:t_\x01}}\n'
    b'{"type":"execution_complete","run_id":"","agent":"assistant","kind":"turn","user_id":null,"tenant":null,'
    b'"parent_run_id":null,"parent_tool_call_id":null,"input":"\x01text:t_\x01","metadata":{},"status":"completed",'
    b'"stop_reason":"end_turn","cached_tokens":0,"cache_write_tokens":0,"reasoning_tokens":0,"estimated":false},'
    b'"total_tool_calls":0,"events_url":null,"created_at":"20Z","started_at":"20Z","finished_at":"20Z"},'
    b'"content":"\x01text:t_\x01","structured_data":null,"duration_ms":,"total_tokens":'
    b'Z","data":{"message_id":"msg_","content_chunk":" "}}\n4294967300 {"type":"llm_stream_chunk","run_id":"'
)
_WINDOW = -12  # 4 kB and no header: setting up a larger one takes longer than deflating a row


def _dictionary(run_id: str) -> bytes:
    return _USUAL + run_id.encode() + b'","timestamp":"20'


def pack(run_id: str, entries: Sequence[Entry]) -> bytes | None:
    if not entries:
        return None
    deflater = zlib.compressobj(level=3, wbits=_WINDOW, memLevel=4, zdict=_dictionary(run_id))
    lines = [b"%d %b" % (position, json) for position, _, json in entries]
    return deflater.compress(b"\n".join(lines)) + deflater.flush()


def unpack(run_id: str, stored: bytes | str | None) -> list[Entry]:
    """Release 0.1.0 stored the same lines as text."""
    if not stored:
        return []
    text = stored.encode() if isinstance(stored, str) else _inflate(run_id, stored)
    lines = [line.split(b" ", 1) for line in text.split(b"\n")]
    # Each event opens with {"type":"
    return [Entry(int(position), json[9 : json.index(b'"', 9)].decode(), json) for position, json in lines]


def _inflate(run_id: str, packed: bytes) -> bytes:
    return zlib.decompressobj(_WINDOW, _dictionary(run_id)).decompress(packed)
