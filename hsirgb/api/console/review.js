// The gallery, labelled by keyboard. It loads a page and keeps it still, so that no object moves under a key.

import { ask, cell, reason } from "./cell.js";
import { $, chip, empty, html, percent, pictures } from "./page.js";

const KEYS = "1234567890";

function card(object, choose) {
  const { material, confidence, rgb_material, hsi_material, label } = object;
  return html(
    "article",
    { class: label ? "card labelled" : "card", onclick: choose },
    pictures(object),
    html("p", {}, html("span", {}, chip(material), ` ${percent(confidence)}`), label && html("b", {}, "is ", chip(label))),
    html("p", { class: "quiet" }, html("span", {}, `RGB: ${rgb_material || "no say"}`), html("span", {}, `HSI: ${hsi_material || "no say"}`)),
  );
}

export function showReview(signal) {
  const names = [...cell.layout.answers];
  let page = { objects: [], labelled: 0, unlabelled: 0 };
  let current = 0;
  let saving = Promise.resolve();
  const complain = (text) => ($("review-problem").textContent = text);
  const cardOf = (number) => card(page.objects[number], () => choose(number));

  function choose(number) {
    current = Math.max(0, Math.min(number, page.objects.length - 1));
    [...$("gallery").children].forEach((node, place) => node.setAttribute("aria-current", place === current));
    $("gallery").children[current]?.scrollIntoView({ block: "nearest" });
    $("progress").textContent = `${page.labelled} labelled, ${page.unlabelled} to go. Then run “hsirgb train fusion” to learn from them.`;
  }

  function showKeys() {
    const key = (name, number) => html("button", { onclick: () => setLabel(name), disabled: !cell.mayEdit }, KEYS[number] && html("kbd", {}, KEYS[number]), chip(name));
    $("keys").replaceChildren(...names.map(key));
  }

  async function load() {
    try {
      await saving;
      page = await ask(`review?labelled=${$("which").value}`);
    } catch (error) {
      return complain(`The objects could not be loaded: ${reason(error)}.`);
    }
    $("gallery").replaceChildren(...(page.objects.length ? page.objects.map((_, number) => cardOf(number)) : [empty("There is nothing here yet.")]));
    choose(0);
  }

  // The cursor moves on at once. A card shows its label only when the cell has stored it.
  function setLabel(label) {
    const [number, shown] = [current, page];
    if (!page.objects[number] || !cell.mayEdit) return;
    if (label !== null) choose(number + 1);
    saving = saving.then(async () => {
      try {
        const stored = await ask(`review/${shown.objects[number].id}`, "PUT", { label });
        const gained = Boolean(stored.label) - Boolean(shown.objects[number].label);
        Object.assign(shown, { labelled: shown.labelled + gained, unlabelled: shown.unlabelled - gained });
        shown.objects[number] = stored;
        $("gallery").children[number].replaceWith(cardOf(number));
        if (stored.label && !names.includes(stored.label)) names.push(stored.label);
        showKeys();
        choose(current);
        complain("");
      } catch (error) {
        complain(`The label was not stored: ${reason(error)}.`);
      }
    });
  }

  function onKey(event) {
    if (event.target.matches("input, select") || event.ctrlKey || event.altKey || event.metaKey) return;
    const columns = getComputedStyle($("gallery")).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    const name = event.key.length === 1 && names[KEYS.indexOf(event.key)];
    if (step) choose(current + step);
    else if (name) setLabel(name);
    else if (event.key === "Enter" && event.target === document.body) setLabel(page.objects[current]?.material);
    else if (event.key === "Delete" || event.key === "Backspace") setLabel(null);
    else if (event.key.toLowerCase() === "n") $("new-name").focus();
    else return;
    event.preventDefault();
  }

  const release = () => document.activeElement.blur(); // so that the keys go to the gallery
  $("new-label").onsubmit = (event) => {
    event.preventDefault();
    if ($("new-name").value.trim()) setLabel($("new-name").value);
    $("new-name").value = "";
    release();
  };
  $("which").onchange = $("more").onclick = () => load().then(release);
  document.addEventListener("keydown", onKey, { signal });
  complain(cell.mayEdit ? "" : "This token can only look. Labelling needs the site's token.");
  showKeys();
  release();
  load();
}
