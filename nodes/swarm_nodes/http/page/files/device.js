// One device's card.

import { element } from "./dom.js";
import { milliseconds, percent, sentence, size } from "./format.js";

const TONES = { working: "good", lost: "bad", "other version": "bad", paused: "warning", busy: "warning" };

function meter(label, value, fraction) {
  const bar = element("div.bar", element("i", { style: { width: percent(Math.min(fraction, 1)) } }));
  return element("div", element("dt", label), element("dd", element("span", value), bar));
}

function meters({ state, push_bytes: push, memory_bytes: used, usable_bytes: usable, busy }) {
  if (push && push[0] < push[1] && ["joining", "working"].includes(state)) {
    return [meter("Receiving weights", `${size(push[0])} of ${size(push[1])}`, push[0] / push[1])];
  }
  if (state !== "working" || !used) return [];
  return [
    meter("Memory", usable > used ? `${size(used)} of ${size(usable)}` : size(used), used / usable),
    meter("Computes", busy === undefined ? "not yet" : `${percent(busy)}, waits ${percent(1 - busy)}`, busy ?? 0),
  ];
}

export function deviceCard(device) {
  const { name, address, state, reason, share, colour, bottleneck, weight_bytes: weights } = device;
  const roundTrip = state === "working" && device.round_trip_seconds;
  const figures = meters(device);
  return element(
    share && ["working", "joining"].includes(state) ? "li.card.device" : "li.card.device.absent",
    { style: { "--device": colour } },
    element(
      "header",
      element("h3", name),
      element(
        "span.link",
        address,
        roundTrip && element("span", { title: "Round trip" }, ` · ${milliseconds(roundTrip)}`),
      ),
      bottleneck
        ? element("span.badge.warning", "bottleneck")
        : element(`span.badge.${TONES[state] ?? "plain"}`, state),
    ),
    share && element("p", share, weights > 0 && ` · ${size(weights)}`),
    reason && element("p", sentence(reason)),
    figures.length > 0 && element("dl.meters", figures),
  );
}
