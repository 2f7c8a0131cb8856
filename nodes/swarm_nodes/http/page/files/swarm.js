// The live picture of one model's swarm.

import { RATES_KEPT } from "./activity.js";
import { deviceCard } from "./device.js";
import { element } from "./dom.js";
import { count, percent, rate, sentence } from "./format.js";
import { describeShare, sliceMap } from "./slices.js";

const COLOURS = ["#5b6cf0", "#14b8a6", "#f59e0b", "#e8569b", "#38a9f0", "#84b72b", "#a468f0", "#f0703c"];
const addresses = []; // as first seen, so that a device keeps its colour

function colourOf(address) {
  if (!addresses.includes(address)) addresses.push(address);
  return COLOURS[addresses.indexOf(address) % COLOURS.length];
}

export function picture(model, activity) {
  const drag = model.state === "ready" ? activity.drag(model.replicas) : null;
  const busyParts = activity.busyParts(model.replicas);
  const devices = model.devices.map((device) => ({
    ...device,
    colour: colourOf(device.address),
    share: describeShare(model.replicas, device.address),
    busy: busyParts.get(device.address),
    bottleneck: device.address === drag?.address,
    loaded: loadedPart(device),
  }));
  const byAddress = new Map(devices.map((device) => [device.address, device]));
  const maps = model.replicas.map((stages) => element("div.card", sliceMap(stages, byAddress)));
  return [
    speed(model, activity.rates, model.state === "ready" && busyParts.size > 1 && verdict(drag, byAddress)),
    element("div", { role: "status" }, notice(model)),
    maps.length > 0 &&
      element(
        "section",
        element("h2", maps.length > 1 ? `${maps.length} copies of the model` : "Who holds what"),
        maps,
      ),
    devices.length > 0 && element("section", element("h2", "Devices"), element("ul", devices.map(deviceCard))),
  ].filter(Boolean);
}

function loadedPart({ state, push_bytes: push }) {
  if (state !== "working" && state !== "joining") return 0;
  return push?.[1] ? push[0] / push[1] : Number(state === "working");
}

function notice({ state, reason, note, replicas }) {
  if (reason) return element(state === "recovering" ? "p.notice.warning" : "p.notice.bad", sentence(reason));
  if (state === "loading")
    return element(
      "p.notice",
      replicas.length ? "Each device is taking in its share." : sentence(note || "Reading the model"),
    );
  return state === "unloaded" && element("p.notice", "This model is not loaded. A message will load it.");
}

function verdict(drag, devices) {
  if (!drag) return element("p.notice.good", "No device holds the others back.");
  const [name, part] = [devices.get(drag.address)?.name, `${percent(drag.part)} of the time.`];
  if (!name) return element("p.notice.warning", `The links are the limit: even the busiest device waits ${part}`);
  return element("p.notice.warning", element("b", name), ` holds the others back ${part}`);
}

/** Tokens/s over the last two looks, while there is a request. */
export function liveRate(model, rates) {
  const [before, now] = [rates.at(-2), rates.at(-1) ?? 0];
  return model.requests ? (now + (before || now)) / 2 : 0;
}

function speed(model, rates, verdictLine) {
  const last = !model.requests && model.last_tokens_per_second;
  const fact = (label, value) => element("div", element("dt", label), element("dd", value));
  const working = model.devices.filter(({ state }) => state === "working");
  return element(
    "section.card.speed",
    element("p.rate", element("b", rate(last || liveRate(model, rates))), last ? "tokens/s, last answer" : "tokens/s"),
    sparkline(rates),
    element(
      "dl",
      fact("Devices", `${working.length} of ${model.devices.length}`),
      fact("Requests", count(model.requests)),
      fact("Context", model.context ? count(model.context) : "–"),
      fact("Tokens", count(model.generated_tokens)),
    ),
    verdictLine,
  );
}

function sparkline(rates) {
  const top = Math.max(...rates, 1);
  const padded = [...Array(RATES_KEPT - rates.length).fill(0), ...rates];
  const line = `M${padded.map((value, index) => `${index},${(1 - value / top).toFixed(3)}`).join("L")}`;
  return element(
    "svg",
    { viewBox: `0 0 ${RATES_KEPT - 1} 1`, preserveAspectRatio: "none", "aria-hidden": true },
    element("path.area", { d: `${line}V1H0Z` }),
    element("path.line", { d: line }),
  );
}
