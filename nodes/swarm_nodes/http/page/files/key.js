// The API key: from the link that the server printed, or else from the user.

import { byId } from "./dom.js";

const dialog = byId("unlock");

function takeFromLink() {
  if (!location.hash.startsWith("#key=")) return;
  localStorage.apiKey = location.hash.slice("#key=".length);
  history.replaceState(null, "", location.pathname);
  dialog.close();
}

takeFromLink();
addEventListener("hashchange", takeFromLink);
dialog.addEventListener("submit", ({ target }) => {
  localStorage.apiKey = target.elements.key.value.trim();
  target.reset();
});

export const keyHeaders = () => (localStorage.apiKey ? { Authorization: `Bearer ${localStorage.apiKey}` } : {});

export function askForKey() {
  byId("wrong-key").hidden = !localStorage.apiKey;
  dialog.showModal();
  return new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
}
