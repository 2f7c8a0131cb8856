// Markdown's blocks. Each reader takes the lines and where to start, and gives a node and where it stopped, or nothing.

import { coloured } from "./code.js";
import { element } from "./dom.js";
import { inline } from "./inline.js";

const DEEPEST = 12;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)])(?: |$)/;
const TABLE_RULE = /^(?=[^|]*\|)(?=[^-]*-)[-:| ]+$/;

/** Each block's node, and its first line. */
export function blocks(lines, depth = 0) {
  const readers = depth > DEEPEST ? [paragraph] : [fence, heading, rule, quote, list, table, paragraph];
  const found = [];
  for (let at = 0; at < lines.length; at++) {
    if (!lines[at].trim()) continue;
    let read;
    readers.some((reader) => (read = reader(lines, at, depth)));
    found.push({ node: read.node, first: at });
    at = read.stop - 1;
  }
  return found;
}

const nested = (lines, depth) => blocks(lines, depth + 1).map(({ node }) => node);
const indentOf = (line) => line.search(/[^ ]|$/);
const dedent = (line, spaces) => line.slice(Math.min(spaces, indentOf(line)));
const startsBlock = (line) => [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(line));

function skip(lines, at, belongs) {
  while (at < lines.length && belongs(lines[at], at)) at++;
  return at;
}

function fence(lines, at) {
  const [, indent, marks, language] = FENCE.exec(lines[at]) ?? [];
  if (!marks) return;
  const closes = (line) =>
    indentOf(line) < indent.length + 4 && line.trim().startsWith(marks) && new Set(line.trim()).size === 1;
  const end = skip(lines, at + 1, (line) => !closes(line));
  const code = lines.slice(at + 1, end).map((line) => dedent(line, indent.length));
  const caption = element("figcaption", element("span", language), element("button.copy", "Copy"));
  const body = element("pre", element("code", coloured(code.join("\n"), language)));
  return { node: element("figure", caption, body), stop: end + 1 };
}

function heading(lines, at) {
  const [, marks, text] = HEADING.exec(lines[at]) ?? [];
  return marks && { node: element(`h${Math.min(marks.length + 1, 6)}`, inline(text)), stop: at + 1 };
}

function rule(lines, at) {
  return RULE.test(lines[at]) && { node: element("hr"), stop: at + 1 };
}

function quote(lines, at, depth) {
  const stop = skip(lines, at, (line) => QUOTE.test(line));
  const inside = lines.slice(at, stop).map((line) => line.replace(QUOTE, ""));
  return stop > at && { node: element("blockquote", nested(inside, depth)), stop };
}

function list(lines, at, depth) {
  const opening = ITEM.exec(lines[at]);
  if (!opening) return;
  const [, indent, start] = opening;
  const items = [];
  for (let item; (item = ITEM.exec(lines[at] ?? "")) && !item[2] === !start && !RULE.test(lines[at]);) {
    const width = item[0].length;
    const stop = skip(lines, at + 1, (line) => !line.trim() || indentOf(line) > indent.length + 1);
    const inside = [lines[at].slice(width), ...lines.slice(at + 1, stop).map((line) => dedent(line, width))];
    items.push(element("li", nested(inside, depth)));
    at = stop;
  }
  return { node: start ? element("ol", { start }, items) : element("ul", items), stop: at };
}

const startsTable = (lines, at) => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
const cells = (line) =>
  line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => cell.trim());

function table(lines, at) {
  if (!startsTable(lines, at)) return;
  const sides = cells(lines[at + 1]).map((cell) =>
    !cell.endsWith(":") ? "start" : cell[0] === ":" ? "center" : "end",
  );
  const row = (tag, line) =>
    element(
      "tr",
      cells(line).map((cell, index) => element(tag, { style: { "text-align": sides[index] } }, inline(cell))),
    );
  const stop = skip(lines, at + 2, (line) => line.includes("|"));
  const body = lines.slice(at + 2, stop).map((line) => row("td", line));
  return { node: element("table", element("thead", row("th", lines[at])), element("tbody", body)), stop };
}

function paragraph(lines, at) {
  const stop = skip(lines, at + 1, (line, next) => line.trim() && !startsBlock(line) && !startsTable(lines, next));
  return { node: element("p", inline(lines.slice(at, stop).join("\n").trim())), stop };
}
