// Builds and updates nodes. Strings become text nodes, so nothing here can turn text into markup.

const SHAPES = new Set(["svg", "path"]);

export const byId = (id) => document.getElementById(id);

/** element("p.note", {title: "…"}, children…). The attributes may be left out, and false or null children are. */
export function element(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = SHAPES.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const { style = {}, ...attributes } = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) node.classList.add(...classes);
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

/** Makes the children from `first` on look like `nodes`. Those that stay keep their focus, selection and transitions. */
export function update(parent, nodes, first = 0) {
  const present = [...parent.childNodes].slice(first);
  for (const surplus of present.slice(nodes.length)) surplus.remove();
  nodes.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) (old instanceof Text ? updateText : updateElement)(old, node);
  });
}

function updateText(old, node) {
  if (node.data.startsWith(old.data)) old.appendData(node.data.slice(old.length));
  else old.data = node.data;
}

function updateElement(old, node) {
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (name === "style")
      old.style.cssText = value; // the page's policy forbids setting the attribute
    else old.setAttribute(name, value);
  }
  update(old, [...node.childNodes]);
}
