// Talks to the server.

import { askForKey, keyHeaders } from "./key.js";

const PATIENCE_MS = 10_000;

const failure = ({ message, code }) => Object.assign(new Error(message), { code });

/** `options` is a function, since a time limit starts anew once the user has given the key. */
async function request(path, options) {
  for (;;) {
    const response = await fetch(path, {
      headers: { "Content-Type": "application/json", ...keyHeaders() },
      ...options(),
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => ({})); // a proxy's refusal may be anything
      throw failure(body.error ?? { message: `the server answered with status ${response.status}` });
    }
    await askForKey();
  }
}

export async function fetchLive() {
  return (await request("live", () => ({ signal: AbortSignal.timeout(PATIENCE_MS) }))).json();
}

/** Yields the chunks of a chat completion. */
export async function* complete(fields, signal) {
  const body = JSON.stringify({ ...fields, stream: true });
  const response = await request("v1/chat/completions", () => ({ method: "POST", body, signal }));
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unfinished = ""; ;) {
    const { value, done } = await reader.read();
    if (done) throw new Error("the server ended the answer early");
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((line) => line.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw failure(chunk.error);
      yield chunk;
    }
  }
}
