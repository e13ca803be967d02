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
