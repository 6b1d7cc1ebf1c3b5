// The belt as it is now: both cameras, and the targets among the robots. Drawings are in the cell's millimetres.

import { ask, cell, poll } from "./cell.js";
import { $, chip, colourOf, figures, percent, pickRate, sum, svg } from "./page.js";
import { showGuess, showNothing, showStory } from "./story.js";

const LOOK_MS = 333;
const GLIDE_MS = 50;
const COAST_S = 0.6;
const RUN_OUT_MM = 300;
const SAME_OBJECT_MM = 60;

// Where a target is when the encoder reads `count`.
function xAt(target, count, { modulus, counts_per_mm }) {
  const ahead = ((((count - target.count + modulus / 2) % modulus) + modulus) % modulus) - modulus / 2;
  return target.x_mm + ahead / counts_per_mm;
}

function centreOf(points) {
  return [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    return (Math.min(...values) + Math.max(...values)) / 2;
  });
}

function drawCamera(node, view, layers, named, choose) {
  const { view_mm, width_mm } = cell.layout;
  const [x, y, width, height] = view?.box_mm ?? [view_mm[0], -width_mm / 2, view_mm[1] - view_mm[0], width_mm];
  const box = { x, y: -y - height, width, height };
  node.setAttribute("viewBox", Object.values(box).join(" "));
  if (!node.firstChild) node.append(svg("rect", { fill: "#2d2d2d" }), svg("image"), svg("image"), svg("svg"));
  const [, under, over, marks] = node.children;
  for (const part of node.children) Object.entries(box).forEach((pair) => part.setAttribute(...pair));
  marks.setAttribute("viewBox", node.getAttribute("viewBox"));
  // The image elements stay, so that the old picture shows until the new one is decoded.
  [under, over].forEach((image, number) => {
    image.style.opacity = layers[number] ? [1, 0.55][number] : 0;
    if (layers[number]) image.setAttribute("href", layers[number]);
  });
  if (!layers[0]) return marks.replaceChildren(svg("text", { x: x + width / 2, y: 0 }, "No picture"));
  const outlines = view.objects.map((object) => {
    const colour = colourOf(object.verdict?.material);
    const points = object.points_mm.map(([px, py]) => `${px},${-py}`).join(" ");
    return svg("polygon", { points, fill: colour, stroke: colour, onpointerdown: () => choose(object) });
  });
  const names = view.objects.filter((object) => named && object.verdict).map(({ points_mm, verdict }) => {
    const [cx, cy] = centreOf(points_mm);
    return svg("text", { x: cx, y: 7 - cy }, `${verdict.material} ${percent(verdict.confidence)}`);
  });
  marks.replaceChildren(...outlines, ...names);
}

function drawPlan() {
  const { robots, view_mm, width_mm, scan_x_mm } = cell.layout;
  const half = width_mm / 2;
  const start = Math.min(view_mm[0], scan_x_mm ?? 0) - 150;
  const end = Math.max(view_mm[1], ...robots.map((robot) => robot.to_x_mm)) + RUN_OUT_MM;
  const title = (x, text) => svg("text", { x, y: -half - 24 }, text);
  const titles = new Map(robots.map(({ name, from_x_mm, to_x_mm }) => [name, title((from_x_mm + to_x_mm) / 2, name)]));
  const zones = robots.map((robot) => {
    const [low, high] = [Math.max(robot.from_y_mm, -half), Math.min(robot.to_y_mm, half)];
    return svg("rect", { class: "zone", x: robot.from_x_mm, y: -high, width: robot.to_x_mm - robot.from_x_mm, height: high - low });
  });
  const [camera, targets] = [svg("image", { x: view_mm[0], y: -half, width: view_mm[1] - view_mm[0], height: width_mm }), svg("g")];
  $("plan").setAttribute("viewBox", `${start} ${-half - 90} ${end - start} ${width_mm + 95}`);
  const whole = { x: start, y: -half, width: end - start, height: width_mm };
  $("plan").replaceChildren(
    svg("rect", { ...whole, fill: "#e3e7ec" }),
    camera,
    ...(scan_x_mm === null ? [] : [svg("rect", { x: scan_x_mm - 4, y: -half, width: 8, height: width_mm, fill: "#44566c" }), title(scan_x_mm, "HSI")]),
    title(0, "RGB"),
    ...zones,
    ...titles.values(),
    svg("svg", { ...whole, viewBox: Object.values(whole).join(" ") }, targets),
  );
  return { titles, camera, targets };
}

function drawTargets(group, { status, targets }, chosen, choose) {
  const shapes = targets.map((target) => {
    const { id, length_mm, width_mm, angle_deg, material, state, robot } = target;
    const body = { x: -length_mm / 2, y: -width_mm / 2, width: length_mm, height: width_mm, rx: width_mm / 4 };
    const place = `translate(${xAt(target, status.count, status)} ${-target.y_mm})`;
    return svg(
      "g",
      { class: `target ${state} ${id === chosen ? "chosen" : ""}`, transform: place, "data-id": id, onpointerdown: () => choose(id) },
      svg("rect", { ...body, transform: `rotate(${-angle_deg})`, fill: colourOf(material) }),
      svg("text", { y: 12 }, state === "claimed" ? `${material} → ${robot}` : material),
    );
  });
  group.replaceChildren(...shapes);
}

function showFigures({ speed_mm_s, counts, on_belt }) {
  const missed = sum([counts.expired, counts.failed, counts.skipped]);
  $("figures").replaceChildren(
    ...figures([
      ["Belt speed", `${(speed_mm_s / 1000).toFixed(2)} m/s`],
      ["On the belt", on_belt],
      ["Picked", counts.picked.toLocaleString()],
      ["Missed", missed.toLocaleString()],
      ["Not wanted", counts.unwanted.toLocaleString()],
      ["Pick rate", pickRate(counts.picked, missed)],
    ]),
  );
}

export function showLive(signal) {
  const plan = drawPlan();
  let latest = { at: 0, speed_mm_s: 0 };
  let chosen = null; // a target's id
  let awaited = null; // the place on the belt of a chosen object that is not decided yet
  let following = true; // until something is chosen, it shows the newest target now and then
  const inUse = Object.keys(cell.layout.colours).filter((name) => name === "UNKNOWN" || cell.layout.answers.includes(name));
  $("legend").replaceChildren(...inUse.map(chip));
  showNothing();
  for (const camera of ["rgb", "hsi"]) drawCamera($(camera), null, []);

  const tell = async () => chosen !== null && showStory(await ask(`targets/${chosen}`));
  function chooseTarget(id) {
    [chosen, awaited, following] = [id, null, false];
    tell();
  }

  async function look() {
    const glance = await ask("view");
    if (signal.aborted) return;
    const { status, targets, view } = glance;
    const chooseObject = (object) => {
      const [x, y] = centreOf(object.points_mm);
      [chosen, awaited, following] = [null, { u: x - view.position_mm, y }, false];
      showGuess(object.verdict);
    };
    const overlaid = $("overlay").checked && view?.rgb;
    drawCamera($("rgb"), view, [view?.rgb], true, chooseObject);
    drawCamera($("hsi"), view, overlaid ? [view.rgb, view.hsi] : [view?.hsi], false, chooseObject);
    if (view?.rgb ?? view?.hsi) plan.camera.setAttribute("href", view.rgb ?? view.hsi);
    if (awaited && view) {
      const apart = (target) =>
        Math.hypot(xAt(target, view.position_mm * status.counts_per_mm, status) - view.position_mm - awaited.u, target.y_mm - awaited.y);
      const nearest = targets.filter((target) => apart(target) < SAME_OBJECT_MM).sort((a, b) => apart(a) - apart(b))[0];
      if (nearest) chooseTarget(nearest.id);
    }
    if (following && targets.length && !targets.some(({ id }) => id === chosen)) {
      chosen = targets.at(-1).id;
      tell();
    }
    drawTargets(plan.targets, glance, chosen, chooseTarget);
    for (const { name, silent, full_bins } of status.robot_status) {
      const note = silent ? "silent" : full_bins.length ? `${full_bins.join(", ")} full` : "";
      plan.titles.get(name).textContent = note ? `${name}: ${note}` : name;
    }
    showFigures(status);
    latest = { at: performance.now(), speed_mm_s: status.running ? status.speed_mm_s : 0 };
  }

  function glide() {
    const seconds = Math.min((performance.now() - latest.at) / 1000, COAST_S);
    plan.targets.setAttribute("transform", `translate(${latest.speed_mm_s * seconds} 0)`);
    if (!signal.aborted) setTimeout(glide, GLIDE_MS);
  }

  poll(look, LOOK_MS, signal);
  poll(tell, 1000, signal);
  glide();
}
