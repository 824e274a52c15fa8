// Builds elements, and brings the page into line with them.
//
// Titles and labels come from packs and from monitored kernels, so every string is added as text.

/** Characters that can end a line or reorder what is shown. */
const ACTIVE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;
const SVG_TAGS = ["svg", "rect"];

/** @param {Child[]} children Those that are empty or false are left out. */
function nodesOf(children) {
  const escape = (/** @type {string} */ found) => `\\u{${found.charCodeAt(0).toString(16)}}`;
  return children
    .filter((child) => !!child)
    .map((child) => (child instanceof Node ? child : new Text(`${child}`.replace(ACTIVE, escape))));
}

/**
 * @param {string} name A tag, and perhaps a class: `p` or `p.dim`.
 * @param {Record<string, string | number | boolean>} attributes One that is false is left out.
 * @param {Child[]} children
 * @returns {Element}
 */
export function element(name, attributes, ...children) {
  const [tag, className] = name.split(".");
  const made = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (className) made.classList.add(className);
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false) made.setAttribute(key, `${value}`);
  }
  made.append(...nodesOf(children));
  return made;
}

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => element("span.badge", { "data-tone": tone }, text);

/** @param {string | false | undefined} text A line in a quiet colour, or nothing. */
export const dim = (text) => text && element("p.dim", {}, text);

/** @param {Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) =>
  element("p.notice", { "data-tone": tone }, ...children);

/** @param {string} summary @param {Child[]} children Hidden until the reader asks for them. */
export const folded = (summary, ...children) =>
  element("details", {}, element("summary", {}, summary), ...children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives an element these children, and changes only what differs. So a refresh keeps the focus,
 * the selection, what has been scrolled and what has been unfolded.
 * @param {string} id @param {Child[]} children
 */
export function show(id, ...children) {
  const container = byId(id);
  const hadFocus = container.contains(document.activeElement);
  updateChildren(container, nodesOf(children));
  if (hadFocus && !container.contains(document.activeElement)) {
    container.focus({ preventScroll: true });
  }
}

/**
 * Names each node by its `data-key`, or else by its tag, its class and its place among its like.
 * @param {Node[]} nodes @returns {Map<string, Node>}
 */
function byIdentity(nodes) {
  const counts = new Map();
  const identity = (/** @type {Node} */ node) => {
    const marks = node instanceof Element ? ["class", "data-key"].map(node.getAttribute, node) : [];
    const kind = JSON.stringify([node.nodeName, ...marks]);
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    return `${kind}${counts.get(kind)}`;
  };
  return new Map(nodes.map((node) => [identity(node), node]));
}

/** @param {Node} parent @param {Node[]} wanted */
function updateChildren(parent, wanted) {
  const unused = byIdentity([...parent.childNodes]);
  const children = [...byIdentity(wanted)].map(([identity, model]) => {
    const kept = unused.get(identity);
    unused.delete(identity);
    if (kept && !kept.isEqualNode(model)) update(kept, model);
    return kept ?? model;
  });
  for (const node of unused.values()) parent.removeChild(node);
  let next = null;
  for (const node of children.reverse()) {
    // To move a node takes the focus from it, so the others move around the one that has it.
    const inPlace = node.parentNode === parent && node.nextSibling === next;
    if (!inPlace && !node.contains(document.activeElement)) parent.insertBefore(node, next);
    next = node;
  }
}

/** @param {Node} node @param {Node} model */
function update(node, model) {
  if (!(node instanceof Element && model instanceof Element)) {
    node.nodeValue = model.nodeValue;
    return;
  }
  const names = new Set([...node.getAttributeNames(), ...model.getAttributeNames()]);
  // Once a `details` is on the page, the reader decides whether it is open.
  names.delete("open");
  for (const name of names) {
    const value = model.getAttribute(name);
    if (value === null) node.removeAttribute(name);
    else if (value !== node.getAttribute(name)) node.setAttribute(name, value);
  }
  updateChildren(node, [...model.childNodes]);
}
