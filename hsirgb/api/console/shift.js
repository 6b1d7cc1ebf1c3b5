// The shift's figures.

import { ask, cell, ofBelt, poll, send } from "./cell.js";
import { $, bar, chip, clock, colourOf, empty, figures, html, percent, pickRate, rows, sum, svg } from "./page.js";
import { CAUSES } from "./story.js";

const LOOK_MS = 10000;
const FEWEST_MINUTES = 15;

function period() {
  const until = $("until").value ? new Date($("until").value) : new Date();
  const since = new Date(until - 3600e3 * $("hours").value);
  return new URLSearchParams({ since: since.toISOString(), until: until.toISOString() });
}

// Charts of one bar a minute, on one scale. Each of `lines` is a title, a value for a minute, and a summary.
function series(shift, lines, unit) {
  const last = Math.floor(shift.until / 60);
  const first = Math.min(shift.minutes[0].at / 60, last - FEWEST_MINUTES + 1);
  const top = Math.max(1, ...lines.flatMap(([, valueOf]) => shift.minutes.map(valueOf)));
  const chart = (valueOf) =>
    svg(
      "svg",
      { class: "series", viewBox: `0 0 ${last - first + 1} ${top}`, preserveAspectRatio: "none" },
      shift.minutes.map((minute) => {
        const place = { x: minute.at / 60 - first, y: top - valueOf(minute), width: 0.85, height: valueOf(minute) };
        return svg("rect", place, svg("title", {}, `${clock(minute.at)}: ${Math.round(valueOf(minute))}${unit}`));
      }),
    );
  const axis = html("div", { class: "axis quiet" }, [first, last].map((minute) => html("span", {}, clock(60 * minute))));
  const scale = html("span", { class: "quiet" }, `full height ${Math.round(top)}${unit}`);
  return rows([...lines.map(([title, valueOf, summary]) => [title, chart(valueOf), summary]), ["", axis, scale]]);
}

function draw(shift) {
  const materials = Object.entries(shift.materials)
    .map(([name, states]) => ({ name, objects: sum(Object.values(states)), picked: states.picked ?? 0 }))
    .sort((a, b) => b.objects - a.objects);
  const [objects, picked] = ["objects", "picked"].map((key) => sum(materials.map((material) => material[key])));
  const causes = Object.entries(shift.missed).sort((a, b) => b[1] - a[1]);
  const missed = sum(causes.map(([, count]) => count));
  const { minutes } = shift;
  const meanMs = sum(minutes.map((minute) => minute.objects * minute.mean_latency_ms)) / sum(minutes.map((minute) => minute.objects));
  const worstMs = Math.max(...minutes.map((minute) => minute.worst_latency_ms));
  $("totals").replaceChildren(
    ...figures([
      ["Objects", objects.toLocaleString()],
      ["Picked", picked.toLocaleString()],
      ["Missed", missed.toLocaleString()],
      ["Pick rate", pickRate(picked, missed)],
      ["Mean latency", meanMs ? `${Math.round(meanMs)} ms` : "–"],
    ]),
  );
  if (!minutes.length) {
    for (const id of ["composition", "picks", "missed", "latency"]) $(id).replaceChildren(empty("Nothing came in this period."));
    return;
  }

  const most = materials[0].objects;
  const composition = materials.map((each) => [
    chip(each.name),
    bar(colourOf(each.name), each.picked / most, (each.objects - each.picked) / most),
    `${each.objects.toLocaleString()} · ${percent(each.objects / objects)}`,
  ]);
  $("composition").replaceChildren(rows(composition));
  const reasons = causes.map(([cause, count]) => [CAUSES.get(cause), bar("#44566c", count / causes[0][1]), count.toLocaleString()]);
  $("missed").replaceChildren(missed ? rows(reasons) : empty("Nothing was missed."));
  const robots = cell.layout.robots.map(({ name }) => {
    const picksIn = (minute) => (Object.hasOwn(minute.picks, name) ? minute.picks[name] : 0);
    return [name, picksIn, `${sum(minutes.map(picksIn)).toLocaleString()} in all`];
  });
  $("picks").replaceChildren(series(shift, robots, ""));
  const latencies = [
    ["Mean", (minute) => minute.mean_latency_ms ?? 0, `${Math.round(meanMs)} ms`],
    ["Worst", (minute) => minute.worst_latency_ms ?? 0, `${Math.round(worstMs)} ms`],
  ];
  $("latency").replaceChildren(series(shift, latencies, " ms"));
}

async function download() {
  const href = URL.createObjectURL(await (await send(ofBelt(`shift.csv?${period()}`))).blob());
  html("a", { href, download: `shift-${cell.belt}-${period().get("until").slice(0, 10)}.csv` }).click();
  URL.revokeObjectURL(href);
}

export function showShift(signal) {
  const look = async () => draw(await ask(`shift?${period()}`));
  $("hours").onchange = $("until").onchange = look;
  $("download").onclick = download;
  poll(look, LOOK_MS, signal);
}
