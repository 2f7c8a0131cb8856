// The exchanges so far, and asking for the next. They outlive a reload, and go with the tab.

import { complete } from "./api.js";
import { counted, rate, sentence } from "./format.js";
import { withSettings } from "./settings.js";

/** Each has a question, the answer's reasoning and content, a note or an error, and whether the model has forgotten it. */
export const exchanges = JSON.parse(sessionStorage.exchanges ?? "[]");

addEventListener("visibilitychange", () => (sessionStorage.exchanges = JSON.stringify(exchanges)));

/** Fills in the exchange's answer, and passes each piece of it on. */
export async function answer(exchange, signal, onPiece) {
  const remembered = exchanges.filter(({ content, forgotten }) => content && !forgotten);
  for (let kept = remembered.length; ; kept >>= 1) {
    const dropped = remembered.slice(0, remembered.length - kept);
    try {
      await stream(remembered.slice(dropped.length), exchange, signal, onPiece);
      for (const old of dropped) old.forgotten = true;
      if (dropped.length) exchange.note += " · The context was full, so the model no longer sees the oldest messages";
    } catch (error) {
      if (error.code === "context_length_exceeded" && kept) continue;
      if (signal.aborted) exchange.note = "Stopped";
      else exchange.error = error instanceof TypeError ? "The server cannot be reached." : sentence(error.message);
    }
    return;
  }
}

async function stream(earlier, exchange, signal, onPiece) {
  const messages = earlier.flatMap(({ question, content }) => [
    { role: "user", content: question },
    { role: "assistant", content },
  ]);
  messages.push({ role: "user", content: exchange.question });
  for await (const {
    choices: [choice],
    timings,
  } of complete(withSettings(messages), signal)) {
    const { reasoning_content: reasoning, content } = choice.delta;
    exchange.reasoning += reasoning ?? "";
    exchange.content += content ?? "";
    onPiece(reasoning, content);
    if (timings)
      exchange.note = `${counted(timings.predicted_n, "token")} · ${rate(timings.predicted_per_second)} tokens/s`;
    if (choice.finish_reason === "length") exchange.note += " · Cut short by a full context";
  }
}
