// The model as a map: layers from left to right, and each device's share of a layer from top to bottom.

import { element } from "./dom.js";
import { count, percent, sum } from "./format.js";

const layerCount = (stages) => sum(stages.map(([share]) => share.heads.length));

/** `devices` has each device's colour and how much of its share is in place, by address. */
export function sliceMap(stages, devices) {
  const piece = (share, amount, position) => {
    const { colour, loaded } = devices.get(share.address) ?? {};
    return (
      amount > 0 &&
      element(position <= loaded ? "i" : "i.missing", { style: { "--device": colour, "flex-grow": amount } })
    );
  };
  const layers = (part) =>
    element(
      `div.layers.${part}`,
      stages.map((stage) =>
        stage[0][part].map((_, layer, all) =>
          element(
            "div",
            stage.map((share) => piece(share, share[part][layer], (layer + 1) / all.length)),
          ),
        ),
      ),
    );
  const total = layerCount(stages);
  return element(
    "div.slices",
    { role: "img", "aria-label": `A map of ${total} layers. Each device's share is given below.` },
    element("span", "Attention"),
    layers("heads"),
    element("span", "Feed-forward"),
    layers("columns"),
    element(
      "div.vocabulary",
      stages.at(-1).map((share) => piece(share, share.vocabulary, 1)),
    ),
    element("div.axis", element("span", "Layer 1"), element("span", String(total))),
    element("span.output", "Output"),
  );
}

/** The same in words, for one device. */
export function describeShare(replicas, address) {
  const stage = replicas.flat().find((shares) => shares.some((share) => share.address === address));
  if (!stage) return "";
  const own = stage.find((share) => share.address === address);
  const layers = `Layers ${own.first_layer + 1}–${own.first_layer + own.heads.length}`;
  if (stage.length === 1) return `${layers}, whole`;
  const heads = `${count(own.heads[0])} of ${count(sum(stage.map((share) => share.heads[0])))} heads`;
  return `${layers} · ${heads} · ${percent(sum(own.columns) / sum(stage.flatMap((share) => share.columns)))} of columns`;
}
