// The chat's controls: writing, sending, stopping, copying, and following the answer down the page.

import { AnswerView } from "./answer.js";
import { answer, exchanges } from "./conversation.js";
import { byId, element } from "./dom.js";

const [messages, scroller, draft] = ["messages", "scroller", "draft"].map(byId);
let running = null; // the AbortController of the answer under way
let following = true;

function show({ question }) {
  const view = new AnswerView();
  messages.append(element("div.exchange", element("article.question", { "aria-label": "You" }, question), view.node));
  return view;
}

function setRunning(controller) {
  running = controller;
  if (document.activeElement.matches("#send, #stop") && matchMedia("(hover)").matches) draft.focus();
  byId("send").hidden = Boolean(running);
  byId("stop").hidden = !running;
}

async function ask(question) {
  const exchange = { question, reasoning: "", content: "", note: "" };
  const view = show(exchange);
  exchanges.push(exchange);
  following = true;
  setRunning(new AbortController());
  await answer(exchange, running.signal, (reasoning, content) => view.add(reasoning, content));
  view.finish(exchange);
  setRunning(null);
}

function fitDraft() {
  draft.style.height = "auto";
  draft.style.height = `${draft.scrollHeight}px`;
}

/** By a selection, since browsers keep navigator.clipboard from a page that came over plain HTTP. */
function copy(button) {
  getSelection().selectAllChildren(button.closest("figure, article").querySelector(":scope > :is(pre, .markdown)"));
  document.execCommand("copy");
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  if (running || !draft.value.trim()) return;
  ask(draft.value.trimEnd());
  draft.value = "";
  fitDraft();
});
draft.addEventListener("input", fitDraft);
draft.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
  event.preventDefault();
  draft.form.requestSubmit();
});
byId("stop").addEventListener("click", () => running?.abort());
addEventListener("keydown", ({ key, target }) => key === "Escape" && !target.closest("dialog") && running?.abort());
byId("welcome").addEventListener("click", ({ target }) => target.matches("button") && ask(target.textContent));
byId("new-chat").addEventListener("click", () => {
  running?.abort();
  exchanges.length = 0;
  messages.replaceChildren();
  byId("show-chat").checked = true;
  draft.focus();
});
messages.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  if (target.matches(".again")) {
    messages.lastChild.remove();
    ask(exchanges.pop().question);
  }
});

let lastTop = 0;
scroller.addEventListener("scroll", () => {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 8;
  following = atEnd || (following && scroller.scrollTop >= lastTop);
  lastTop = scroller.scrollTop;
});
const follower = new ResizeObserver(() => following && scroller.scrollTo(0, scroller.scrollHeight));
follower.observe(messages);
follower.observe(scroller);

for (const exchange of exchanges) {
  const view = show(exchange);
  view.add(exchange.reasoning, exchange.content);
  view.finish(exchange);
}
