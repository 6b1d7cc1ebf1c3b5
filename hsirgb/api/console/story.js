// One object: what each camera said, and what became of it.

import { $, bar, chip, clock, colourOf, empty, html, percent, pictures, rows, sum } from "./page.js";

export const CAUSES = new Map([
  ["busy", "Every robot was busy"],
  ["no_robot", "No working robot had its bin"],
  ["late", "It was decided too late"],
  ["abandoned", "Its robot never reported"],
  ["encoder", "The encoder jumped"],
  ["stopped", "The cell was stopped"],
  ["failed", "The grip failed"],
  ["skipped", "The robot let it pass"],
]);
const PLAIN_NAMES = new Map([["BACKGROUND", "like the belt"], ["NO_SIGNAL", "too dark"], ["SATURATED", "glint"]]);
const MOST_SHOWN = 3;

function fate({ state, bin, robot, cause }) {
  if (state === "offered") return `Waiting for a robot, to go to bin ${bin}.`;
  if (state === "claimed") return `${robot} is taking it to bin ${bin}.`;
  if (state === "picked") return `Picked by ${robot}, into bin ${bin}.`;
  if (state === "unwanted") return "It has no bin, and stays on the belt.";
  return `Missed. ${CAUSES.get(cause ?? state)}.`;
}

function leaders(byName, total = 1) {
  const best = Object.entries(byName).sort((a, b) => b[1] - a[1]).slice(0, MOST_SHOWN);
  const shown = best.filter(([, value]) => value / total >= 0.01);
  return rows(shown.map(([name, value]) => [PLAIN_NAMES.get(name) ?? chip(name), bar(colourOf(name), value / total), percent(value / total)]));
}

const said = (material) => (material ? chip(material) : html("p", { class: "quiet" }, "It had no say."));
const headline = ({ material, confidence }) => html("p", { class: "headline" }, chip(material), ` ${percent(confidence)}`);
const show = (...parts) => $("story").replaceChildren(...parts.filter(Boolean));

export function showStory({ target, seen }) {
  const { rgb, hsi } = seen?.evidence ?? {};
  const size = [target.length_mm, target.width_mm, target.z_mm].filter((mm) => mm !== null).map(Math.round).join(" × ");
  show(
    html("h2", {}, `Object ${target.id}`, html("small", {}, `${size} mm, at ${clock(target.issued_at)}`)),
    headline(target),
    html("p", {}, fate(target)),
    seen && pictures(seen),
    html("h3", {}, "RGB camera"),
    rgb ? leaders(rgb.pooled_scores) : said(target.rgb_material),
    html("h3", {}, "Hyperspectral pixels"),
    hsi ? leaders(hsi.counts, sum(Object.values(hsi.counts))) : said(target.hsi_material),
  );
}

export function showGuess(verdict) {
  if (!verdict) return showNothing();
  show(
    html("h2", {}, "Still in view"),
    headline(verdict),
    html("p", {}, "A first guess. It is decided as it leaves the view."),
    html("h3", {}, "RGB camera"),
    said(verdict.rgb_material),
    html("h3", {}, "Hyperspectral camera"),
    said(verdict.hsi_material),
  );
}

export const showNothing = () => show(html("h2", {}, "Object"), empty("Choose an object to see what each camera said."));
