// Shows Markdown as it arrives. Finished blocks are left alone, and only the open one is parsed again.

import { blocks } from "./blocks.js";
import { element, update } from "./dom.js";

const FRAME_MS = 30;
const DRAWING_SHARE = 0.1; // of the time, at most, however long the open block is

export class MarkdownStream {
  node = element("div.markdown");
  #open = "";
  #finishedBlocks = 0;
  #pause = 0;
  #timer = null;

  add(text) {
    this.#open += text.replaceAll("\r", "");
    this.#timer ??= setTimeout(() => this.draw(), this.#pause);
  }

  draw() {
    clearTimeout(this.#timer);
    this.#timer = null;
    const started = performance.now();
    const lines = this.#open.split("\n");
    const found = blocks(lines);
    update(
      this.node,
      found.map(({ node }) => node),
      this.#finishedBlocks,
    );

    // An unfinished line may yet turn out to belong to the block before it.
    const open = found.findLastIndex(({ first }) => first < lines.length - 1);
    if (open > 0) {
      this.#finishedBlocks += open;
      this.#open = lines.slice(found[open].first).join("\n");
    }
    this.#pause = Math.max(FRAME_MS, (performance.now() - started) / DRAWING_SHARE);
  }
}
