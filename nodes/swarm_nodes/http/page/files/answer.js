// One answer on the page: its thinking, its text, and a line on how it ended.

import { element } from "./dom.js";
import { MarkdownStream } from "./markdown.js";

export class AnswerView {
  #thinking = new MarkdownStream();
  #text = new MarkdownStream();
  #fold = element("details", { hidden: "" }, element("summary", "Thinking"), this.#thinking.node);
  #answering = false;
  node = element("article.answer", { "aria-label": "Answer", "aria-busy": true }, this.#fold, this.#text.node);

  add(reasoning, content) {
    if (reasoning) {
      if (this.#fold.hidden) Object.assign(this.#fold, { hidden: false, open: true });
      this.#thinking.add(reasoning);
    }
    if (content) {
      if (!this.#answering) this.#fold.open = false;
      this.#answering = true;
      this.#text.add(content);
    }
  }

  finish({ content, note, error }) {
    this.#thinking.draw();
    this.#text.draw();
    if (error) this.node.append(element("p.notice.bad", { role: "alert" }, error));
    const buttons = [content && element("button.copy", "Copy"), element("button.again", "Try again")];
    this.node.append(element("footer", element("span", note), buttons));
    this.node.setAttribute("aria-busy", false);
  }
}
