// The recipe's form.

import { ask, cell, reason } from "./cell.js";
import { $, chip, html } from "./page.js";

// As in the cell, a recipe's names match in any letter case.
const same = (a, b) => a.toLowerCase() === b.toLowerCase();
const listed = (table, name, otherwise) => (Object.entries(table).find(([key]) => same(key, name)) ?? [name, otherwise])[1];

function note(text, isProblem = false) {
  Object.assign($("recipe-note"), { textContent: text, className: isProblem ? "problem" : "" });
}

function fill(recipe) {
  const { sorting, reject_bin, min_confidence, rgb_alone } = $("recipe-form").elements;
  const mentioned = [...cell.layout.answers, ...Object.keys(recipe.bins), ...Object.keys(recipe.values), ...recipe.product];
  const lines = mentioned
    .filter((name, place) => mentioned.findIndex((other) => same(name, other)) === place)
    .map((name) => ({
      name,
      bin: html("input", { value: listed(recipe.bins, name, name), placeholder: "stays on the belt", maxlength: 64, "aria-label": `Bin for ${name}` }),
      worth: html("input", { type: "number", value: listed(recipe.values, name, 1), min: 0, step: "any", required: true, "aria-label": `Worth of ${name}` }),
      product: html("input", { type: "checkbox", checked: recipe.product.some((other) => same(name, other)), "aria-label": `${name} is product` }),
    }));
  const row = ({ name, bin, worth, product }) =>
    html("tr", {}, [chip(name), bin, worth].map((part) => html("td", {}, part)), html("td", { class: "negative" }, product));
  $("materials").replaceChildren(...lines.map(row));
  sorting.value = recipe.sorting;
  reject_bin.value = recipe.reject_bin;
  min_confidence.value = +(100 * recipe.min_confidence).toFixed(4);
  rgb_alone.checked = recipe.rgb_alone;
  $("recipe-fields").disabled = !cell.mayEdit;

  $("recipe-form").onsubmit = async (event) => {
    event.preventDefault();
    const wanted = {
      sorting: sorting.value,
      bins: Object.fromEntries(lines.map(({ name, bin }) => [name, bin.value.trim() || null]).filter(([name, bin]) => bin !== name)),
      values: Object.fromEntries(lines.map(({ name, worth }) => [name, +worth.value]).filter(([, worth]) => worth !== 1)),
      product: lines.filter(({ product }) => product.checked).map(({ name }) => name),
      reject_bin: reject_bin.value.trim(),
      min_confidence: min_confidence.value / 100,
      rgb_alone: rgb_alone.checked,
    };
    try {
      fill(await ask("recipe", "PUT", wanted));
      note("Applied to every object that no robot holds, and stored.");
    } catch (error) {
      note(`Not applied: ${reason(error)}.`, true);
    }
  };
}

export async function showRecipe() {
  $("recipe-fields").disabled = true;
  note(cell.mayEdit ? "" : "This token can only look. Changing the recipe needs the site's token.");
  await ask("recipe").then(fill, (error) => note(`The recipe could not be loaded: ${reason(error)}.`, true));
}
