// Markdown inside a block: code, emphasis and links. All else stays text, and an image is only a link.

import { element } from "./dom.js";

const DEEPEST = 16;
const ADDRESS = String.raw`https?://(?:[^\s<>()]|\([^\s<>()]{0,200}\)){1,2000}`;
const TOKEN = new RegExp(
  [
    // Every repeat is bounded, so that an unmatched mark costs a short search.
    String.raw`\\(?<escaped>[!-/:-@[-\x60{-~])`,
    String.raw`(?<!\x60)(?<ticks>\x60{1,9})(?!\x60)(?<code>.{1,1000}?)(?<!\x60)\k<ticks>(?!\x60)`,
    String.raw`!?\[(?<label>[^[\]\n]{0,1000})\]\((?<target>${ADDRESS})(?: "[^"\n]{0,200}")?\)`,
    String.raw`(?<bare>${ADDRESS})(?<![.,;:!?*_~'"\]])`,
    String.raw`(?<marks>\*{1,3}|_{1,3}|~~)`,
  ].join("|"),
  "g",
);

export function inline(text) {
  const nodes = [];
  const openers = []; // the places in `nodes` of marks that are not closed yet
  let done = 0;
  for (const { 0: whole, index, groups } of text.matchAll(TOKEN)) {
    nodes.push(text.slice(done, index));
    done = index + whole.length;
    if (!groups.marks) {
      nodes.push(atom(groups));
      continue;
    }
    const [before, after] = [text[index - 1] ?? " ", text[done] ?? " "];
    const clings = (inner, outer) => /\S/.test(inner) && !(whole[0] === "_" && /[\p{L}\p{N}_]/u.test(outer));
    const left = clings(before, after) ? close(nodes, openers, whole) : whole;
    if (left && clings(after, before) && openers.length < DEEPEST) openers.push(nodes.length);
    nodes.push(left);
  }
  return [...nodes, text.slice(done)];
}

/** Wraps what lies after the openers that `marks` closes, and returns the marks that are left. */
function close(nodes, openers, marks) {
  for (let found; marks && (found = openers.findLastIndex((at) => nodes[at][0] === marks[0])) >= 0;) {
    const at = openers[found];
    const used = Math.min(nodes[at].length, marks.length, 2);
    const wrapped = element(marks[0] === "~" ? "s" : used === 2 ? "strong" : "em", nodes.splice(at + 1));
    nodes.push(wrapped);
    nodes[at] = nodes[at].slice(used);
    marks = marks.slice(used);
    openers.length = found + 1;
    if (!nodes[at]) openers.pop();
  }
  return marks;
}

function atom({ escaped, code, label, target, bare }) {
  if (escaped) return escaped;
  if (code) return element("code", code.replace(/^ (.*) $/, "$1"));
  const href = target ?? bare;
  const shown = label && !label.includes("://") ? inline(label) : href; // no address may pose as another
  return element("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, shown);
}
