// Signing in, the tabs, and the alarms that stand above them all.

import { Refusal, ask, cell, poll, reason, send } from "./cell.js";
import { showLive } from "./live.js";
import { $, clock, html, useColours } from "./page.js";
import { showRecipe } from "./recipe.js";
import { showReview } from "./review.js";
import { showShift } from "./shift.js";

const TABS = { live: showLive, shift: showShift, review: showReview, recipe: showRecipe };
const DISCONNECTED = {
  stops_sorting: true,
  title: "No connection to the cell",
  detail: "What you see is old.",
  action: "Check this screen's network, and that the cell is running. The console keeps trying.",
};
let tab = "live";
let leaveTab = new AbortController();
let leaveBelt = new AbortController();

function showTab(name) {
  tab = name;
  leaveTab.abort();
  leaveTab = new AbortController();
  for (const button of document.querySelectorAll("[data-tab]")) {
    button.setAttribute("aria-current", button.dataset.tab === name);
    button.hidden = cell.layout?.running === false && button.dataset.tab !== "review";
    $(button.dataset.tab).hidden = button.dataset.tab !== name || !cell.layout;
  }
  if (cell.layout) TABS[name](leaveTab.signal);
}

function showState(text, kind, alarms) {
  $("state").textContent = text;
  $("state").className = kind;
  const shown = alarms.map(({ stops_sorting, title, detail, action, since }) =>
    html(
      "div",
      { class: stops_sorting ? "alarm stop" : "alarm" },
      html("b", {}, title),
      html("span", {}, `${detail} ${action}`),
      since && html("time", {}, `since ${clock(since)}`),
    ),
  );
  // A screen reader would announce them again each time that they were replaced.
  if (shown.map((node) => node.textContent).join("") !== $("alarms").textContent) $("alarms").replaceChildren(...shown);
}

function watchBelt() {
  leaveBelt.abort();
  leaveBelt = new AbortController();
  const { signal } = leaveBelt;
  let release;
  Object.assign(cell, { belt: $("belt").value, layout: null });
  showTab(tab);

  async function loadLayout() {
    const layout = await ask("layout");
    if (signal.aborted) return;
    const isNew = JSON.stringify(layout) !== JSON.stringify(cell.layout);
    cell.layout = layout;
    useColours(layout.colours);
    if (isNew) showTab(layout.running ? tab : "review");
  }

  async function look() {
    try {
      // A belt that is down has no layout to give, but its health says why.
      if (!cell.layout?.running) await loadLayout().catch((error) => (error.status === 503 ? null : Promise.reject(error)));
      if (cell.layout?.running === false) return showState("Reviewing", "", []);
      const health = await ask("health");
      if (signal.aborted) return;
      if (health.running && health.release !== release) await loadLayout().then(() => (release = health.release));
      const count = health.alarms.length;
      document.body.classList.toggle("stale", !health.running);
      if (health.alarms.some((alarm) => alarm.stops_sorting)) showState("Not ready", "stop", health.alarms);
      else if (count) showState(count > 1 ? `${count} alarms` : "1 alarm", "warn", health.alarms);
      else showState(...(health.running ? ["Sorting", "good"] : [health.finished ? "Stopped" : "Starting", ""]), []);
    } catch (error) {
      if (error.status === 401) return signOut("The token is no longer valid.");
      document.body.classList.add("stale");
      showState("Disconnected", "stop", [DISCONNECTED]);
    }
  }
  poll(look, 1000, signal);
}

async function signIn(token) {
  cell.token = token.trim();
  try {
    const session = await (await send("session")).json();
    sessionStorage.setItem("token", cell.token);
    cell.mayEdit = session.may_edit;
    $("belt").replaceChildren(...session.belts.map((name) => html("option", { value: name }, `Belt ${name}`)));
    [$("sign-in").hidden, $("console").hidden, $("token").value] = [true, false, ""];
    watchBelt();
  } catch (error) {
    const isWrong = error instanceof Refusal && error.status === 401;
    signOut(isWrong ? "That token is wrong." : `Cannot sign in: ${reason(error)}.`);
  }
}

function signOut(why = "") {
  leaveBelt.abort();
  leaveTab.abort();
  sessionStorage.removeItem("token");
  [$("sign-in").hidden, $("console").hidden, $("refusal").textContent] = [false, true, why];
  $("token").focus();
}

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  signIn($("token").value);
};
$("sign-out").onclick = () => signOut();
$("belt").onchange = watchBelt;
for (const button of document.querySelectorAll("[data-tab]")) button.onclick = () => showTab(button.dataset.tab);

// A fragment is never sent to a server, and it is wiped from the address bar at once.
const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? sessionStorage.getItem("token");
history.replaceState(null, "", location.pathname);
if (token) signIn(token);
else signOut();
