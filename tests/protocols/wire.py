"""Both protocols behind one interface, without their client libraries, for requests that those would never make."""

import json
import uuid

from ag_ui.core import Event
from pydantic import TypeAdapter

AG_UI_EVENT = TypeAdapter(Event)


class Wire:
    def __init__(self, api, thread=None, **headers):
        self.api, self.thread, self.headers = api, thread or str(uuid.uuid4()), headers

    def post(self, *messages, **more):
        return self.api.post(self.path, json=self.body(messages, **more), headers=self.headers)

    def stream(self, *messages):
        return self.api.stream("POST", self.path, json=self.body(messages), headers=self.headers)

    def events(self, response):
        assert response.status_code == 200, response.read()
        for line in response.iter_lines():
            if line.startswith("data: {"):
                yield self.checked(json.loads(line[6:]))

    def checked(self, event):
        return event

    def send(self, *messages, **more):
        return list(self.events(self.post(*messages, **more)))

    def text(self, events):
        return "".join(event["delta"] for event in events if event["type"] == self.delta)

    def ask(self, *messages, **more):
        return self.text(self.send(*messages, **more))

    def ignored(self, events):
        told = [event for event in events if "ignored" in (event.get("name"), event["type"].removeprefix("data-"))]
        return [each["field"] for event in told for each in event.get("value") or event["data"]]

    def stored(self, role="user"):
        return [message["content"] for message in self.api.messages(self.thread) if message["role"] == role]


class AgUi(Wire):
    path, delta, error = "/agents/support/ag-ui", "TEXT_MESSAGE_CONTENT", "RUN_ERROR"

    def checked(self, event):
        AG_UI_EVENT.validate_python(event)
        return event

    def body(self, messages, again=False, **more):
        return {"threadId": self.thread, "runId": str(uuid.uuid4()) if again else "run", "messages": messages, **more}

    def message(self, text, role="user", id=None):
        return {"id": id or text[:20], "role": role, "content": text}

    def with_file(self, url):
        return {
            "id": "file",
            "role": "user",
            "content": [{"type": "document", "source": {"type": "url", "value": url}}],
        }

    def approve(self, call_id):
        """The message and the fields that approve a call."""
        resume = [{"interruptId": call_id, "status": "resolved", "payload": {"approved": True}}]
        return {"id": "reply", "role": "assistant"}, {"resume": resume}

    def result(self, call_id, output):
        return {"id": "result", "role": "tool", "toolCallId": call_id, "content": output}


class AiSdk(Wire):
    path, delta, error = "/agents/support/ai-sdk?version=7", "text-delta", "error"

    def body(self, messages, again=False, **more):
        trigger = "regenerate-message" if again else "submit-message"
        return {"id": self.thread, "trigger": trigger, "messages": messages, **more}

    def message(self, text, role="user", id=None):
        return {"id": id or text[:20], "role": role, "parts": [{"type": "text", "text": text}]}

    def with_file(self, url):
        return {"id": "file", "role": "user", "parts": [{"type": "file", "url": url, "mediaType": "text/plain"}]}

    def _call(self, call_id, **fields):
        part = {"type": "tool-refund", "toolCallId": call_id, "input": {"order": 666}, **fields}
        return {"id": "reply", "role": "assistant", "parts": [part]}

    def approve(self, call_id):
        return self._call(call_id, state="approval-responded", approval={"id": call_id, "approved": True}), {}

    def result(self, call_id, output):
        return self._call(call_id, state="output-available", output=output)
