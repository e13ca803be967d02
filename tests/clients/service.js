export const url = process.env.SERVICE_URL;
export const headers = { Authorization: `Bearer ${process.env.SERVICE_KEY}` };

export async function get(path) {
  return (await fetch(url + path, { headers })).json();
}

export async function stored(threadId, role) {
  const { data } = await get(`/threads/${threadId}/messages`);
  return data.filter((message) => message.role === role).map((message) => message.content);
}

export async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 5));
}

/** A manager approves the thread's task. Resolves once the turn that answers its result has paused. */
export async function approveTask(threadId) {
  const manager = { ...headers, "X-User-Id": "max", "X-Roles": "manager", "Content-Type": "application/json" };
  const [{ task }] = (await get(`/threads/${threadId}/tasks`)).data;
  const approve = { method: "POST", headers: manager, body: '{"action": "approve"}' };
  while (!(await fetch(`${url}/approvals/${task.tool_call_id}`, approve)).ok);
  while ((await get(`/threads/${threadId}/runs`)).data[0].status !== "paused");
}
