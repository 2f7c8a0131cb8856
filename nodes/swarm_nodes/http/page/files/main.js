// Starts the chat, and keeps the header and the picture of the swarm up to date.

import { Activity } from "./activity.js";
import { fetchLive } from "./api.js";
import "./chat.js";
import { byId, element, update } from "./dom.js";
import { rate } from "./format.js";
import { liveRate, picture } from "./swarm.js";

const LOOK_MS = 1000;
const TONES = { ready: "good", loading: "warning", recovering: "warning", failed: "bad", offline: "bad" };

const choice = byId("model");
const activities = new Map();
let models = null; // while the server cannot be reached

function draw() {
  const model = models?.find(({ name }) => name === choice.value);
  const activity = activities.get(choice.value);
  const state = model?.state ?? "offline";
  const live = model && liveRate(model, activity.rates);
  byId("state").className = `badge ${TONES[state] ?? ""}`;
  update(byId("state"), [new Text(state)]);
  byId("view-rate").textContent = live ? `${rate(live)}/s` : "";
  update(
    byId("swarm"),
    model ? picture(model, activity) : [element("p.notice.bad", "The server cannot be reached. Trying again.")],
  );
}

async function look() {
  const live = await fetchLive().catch(() => null);
  models = live?.models;
  if (models) {
    for (const model of models) {
      if (!activities.has(model.name)) activities.set(model.name, new Activity());
      activities.get(model.name).add(live.seconds, model);
    }
    update(
      choice,
      models.map(({ name }) => element("option", { value: name }, name)),
    );
    if (models.some(({ name }) => name === sessionStorage.model)) choice.value = sessionStorage.model;
  }
  draw();
}

choice.addEventListener("change", () => {
  sessionStorage.model = choice.value;
  draw();
});

for (;;) {
  await look();
  await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
  await new Promise(requestAnimationFrame); // which does not come while the page is hidden
}
