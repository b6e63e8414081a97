// Building and updating elements. Text only ever becomes a text node, never markup.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "circle", "rect", "text", "title"]);

/** h("td.number", {title}, child, ...). Attributes are optional; null and false are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (present(value)) setAttribute(element, name, value);
    }
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

/** Give `parent` these children, touching only what differs, so selection and scrolling stay. */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  const key = parent.contains(focused) ? focused.dataset.key : undefined;
  patchChildren(parent, h("div", children));
  if (key && document.activeElement.dataset.key !== key) {
    // The row has moved, and the focus goes with it.
    const moved = [...parent.querySelectorAll("[data-key]")].find((one) => one.dataset.key === key);
    moved?.focus({ preventScroll: true });
  }
}

function patchChildren(parent, model) {
  const [have, want] = [[...parent.childNodes], [...model.childNodes]];
  have.slice(want.length).forEach((node) => node.remove());
  want.forEach((wanted, at) => {
    const node = have[at];
    if (!node) parent.append(wanted);
    else if (node.nodeName !== wanted.nodeName) node.replaceWith(wanted);
    else if (!node.isEqualNode(wanted)) patchNode(node, wanted);
  });
}

function patchNode(node, wanted) {
  if (node.nodeType === Node.TEXT_NODE) {
    node.data = wanted.data;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) setAttribute(node, name, value);
  patchChildren(node, wanted);
}

function setAttribute(element, name, value) {
  // The Content-Security-Policy forbids the attribute, but not the property.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function present(value) {
  return value !== null && value !== undefined && value !== false;
}
