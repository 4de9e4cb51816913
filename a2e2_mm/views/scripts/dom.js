// Make elements. Strings become text nodes, so no name in the data is ever read as markup.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(text, click, attributes = {}) {
  return html("button", { type: "button", click, ...attributes }, text);
}

export function dataIn(node) {
  return JSON.parse(node.querySelector('script[type="application/json"]').textContent);
}

export function count(number) {
  return number.toLocaleString("en");
}
