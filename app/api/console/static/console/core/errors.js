/** Failures, worded for a person. The API's own wording is for a programmer, and serves where nothing is listed. */

const BY_CODE = {
  already_decided: "This was already decided, in another window or by someone else.",
  message_not_found: "That message is no longer in this thread.",
  run_not_paused: "The run no longer waits for this. It was decided or stopped elsewhere.",
  thread_busy: "This thread is still answering. Stop it, or wait until it is done.",
  thread_not_found: "This thread was deleted, or is not yours.",
  unreachable: "The server cannot be reached. Check your connection, and try again.",
};

export function wording({ code, status, message }) {
  if (code !== "http_error") return BY_CODE[code] ?? withoutPage(message);
  if (status === 413) return "That is too large for the proxy in front of the server.";
  return `The server is not answering properly (status ${status}). Try again in a moment.`;
}

/** A proxy in front of a model answers with a whole web page, whose title says all there is to know. */
function withoutPage(message) {
  const start = message.search(/<(!doctype|html|head|body)\b/i);
  if (start < 0) return message;
  return message.slice(0, start) + (/<(?:title|h1)>([^<]+)/i.exec(message)?.[1] ?? "an error page");
}
