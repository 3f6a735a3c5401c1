// Builds elements. A string always becomes a text node, so users' text cannot turn into markup.

/** @typedef {Node | string | number | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: Event) => void)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens to the event of that name.
 * @param {(Child | Child[])[]} children
 * @returns {E}
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/** @param {(Child | Child[])[]} children */
function nodes(children) {
  const shown = children.flat().filter((child) => child != null && child !== false);
  return shown.map((child) => (child instanceof Node ? child : document.createTextNode(String(child))));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Gives an element new content. Nodes that have not changed stay, and with them the reader's selection. The focus
 * stays on its link or button too.
 * @param {Element} parent
 * @param {(Child | Child[])[]} children
 */
export function fill(parent, ...children) {
  const focusable = () => [...parent.querySelectorAll("a, button, input, select, summary")];
  const focused = document.activeElement;
  const place = focused && parent.contains(focused) ? focusable().indexOf(focused) : -1;
  const [before, after] = [[...parent.childNodes], nodes(children)];
  after.forEach((node, index) => {
    if (index >= before.length) parent.append(node);
    else if (!before[index].isEqualNode(node) || hasButton(node)) before[index].replaceWith(node);
  });
  before.slice(after.length).forEach((node) => after.includes(node) || node.remove());
  if (place >= 0) refocus(focused, [focusable()[place], ...focusable()]);
}

/**
 * If a refresh has replaced the element that had the focus, gives the focus to the first heir that is like it.
 * @param {Element | null} focused
 * @param {(Element | undefined)[]} heirs
 */
export function refocus(focused, heirs) {
  const heir = !focused?.isConnected && heirs.find((it) => it?.isEqualNode(focused));
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Two buttons may look alike and act on different things.
 * @param {Node} node
 */
function hasButton(node) {
  return node instanceof Element && (node.matches("button") || node.querySelector("button") !== null);
}
