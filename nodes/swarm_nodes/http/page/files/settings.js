// The user's choices for every answer, kept in the browser.

import { byId } from "./dom.js";

const dialog = byId("settings");
const form = dialog.querySelector("form");

for (const [name, value] of Object.entries(JSON.parse(localStorage.settings ?? "{}")))
  form.elements[name].value = value;
byId("open-settings").addEventListener("click", () => dialog.showModal());
form.addEventListener("input", () => (localStorage.settings = JSON.stringify(Object.fromEntries(new FormData(form)))));

/** The fields of a request to answer `messages`. */
export function withSettings(messages) {
  const { system, temperature, thinking } = Object.fromEntries(new FormData(form));
  return {
    model: byId("model").value,
    messages: system ? [{ role: "system", content: system }, ...messages] : messages,
    ...(temperature && { temperature: Number(temperature) }),
    ...(thinking && { chat_template_kwargs: { enable_thinking: thinking === "on" } }),
  };
}
