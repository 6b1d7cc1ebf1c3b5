// Building the page. Text goes in only as text nodes, so no name can become markup.

export const $ = (id) => document.getElementById(id);

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(node.style, value);
    else if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const percent = (share) => (Number.isFinite(share) ? `${Math.round(100 * share)}%` : "–");
export const pickRate = (picked, missed) => (picked + missed ? `${((100 * picked) / (picked + missed)).toFixed(1)}%` : "–");
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const clock = (seconds) => new Date(1000 * seconds).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });
export const empty = (text) => html("p", { class: "empty" }, text);

const NO_MATERIAL = "#7b8794";
let colours = new Map();
export const useColours = (byName) => (colours = new Map(Object.entries(byName)));
export const colourOf = (material) => colours.get(material) ?? NO_MATERIAL;
export const chip = (material) =>
  html("span", { class: "chip" }, html("i", { style: { background: colourOf(material) } }), material);

// Of several parts, the last is pale.
export const bar = (colour, ...shares) =>
  html("div", { class: "bar" }, shares.map((share) => html("i", { style: { width: `${100 * share}%`, background: colour } })));

export const rows = (cells) => html("div", { class: "rows" }, cells.flat().map((cell) => (cell instanceof Node ? cell : html("span", {}, cell))));

export const figures = (pairs) => pairs.map(([title, value]) => html("div", { class: "card" }, title, html("b", {}, value)));

export const pictures = ({ photo, hsi_map }) =>
  html(
    "div",
    { class: "pair" },
    [[photo, "RGB"], [hsi_map, "HSI"]].map(([src, camera]) =>
      src ? html("img", { src, alt: `${camera} picture` }) : html("div", {}, `No ${camera} picture`),
    ),
  );
