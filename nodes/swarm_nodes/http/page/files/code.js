// Colours code by what most languages share: comments, strings, numbers and the commonest keywords.

import { element } from "./dom.js";

const KEYWORDS = `
  and as async await break case catch class const continue def default del do done elif else enum esac except export
  extends false False fi finally fn for from func function if impl import in interface is lambda let match mut new nil
  None not null or package pass private pub public raise return static struct switch then throw true True try use var
  void while with yield`
  .trim()
  .split(/\s+/);

const lexer = (comment) =>
  new RegExp(
    [
      `(?<comment>${comment})`,
      String.raw`(?<string>"""[^]*?(?:"""|$)|"(?:\\.|[^"\\\n])*"?|(?<![&<])'(?:\\.|[^'\\\n]){0,500}')`,
      String.raw`(?<number>\b\d[\w.]*)`,
      String.raw`(?<keyword>(?<!\.)\b(?:${KEYWORDS.join("|")})\b)`,
    ].join("|"),
    "g",
  );

const LEXERS = [
  [/^(py|python3?|(ba|z)?sh|shell|rb|ruby|r|toml|ya?ml)$/i, lexer(String.raw`(?<!\S)#.*`)],
  [
    /^(c|cpp|c\+\+|cs|csharp|go|java|[jt]sx?|javascript|typescript|json|kotlin|php|rust|swift)$/i,
    lexer(String.raw`//.*|/\*[^]*?(?:\*/|$)`),
  ],
];

export function coloured(code, language) {
  const pattern = LEXERS.find(([names]) => names.test(language))?.[1];
  const nodes = [];
  let done = 0;
  for (const { 0: text, index, groups } of pattern ? code.matchAll(pattern) : []) {
    nodes.push(code.slice(done, index), element(`span.${Object.keys(groups).find((kind) => groups[kind])}`, text));
    done = index + text.length;
  }
  return [...nodes, code.slice(done)];
}
