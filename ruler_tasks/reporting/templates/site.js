"use strict";
const [find, sort, verified] = ["find", "sort", "verified"].map((id) => document.getElementById(id));
const LENGTHS = ["safe", "effective", "claimed"];

function filter() {
  const words = find.value.toLowerCase().split(/\s+/);
  for (const row of document.querySelectorAll("tbody tr")) {
    const text = row.cells[0].textContent.toLowerCase();
    row.hidden = !words.every((word) => text.includes(word)) || (verified.checked && row.dataset.checked !== "verified");
  }
  for (const section of document.querySelectorAll("section")) section.hidden = !section.querySelector("tbody tr:not([hidden])");
  document.getElementById("none").hidden = !!document.querySelector("section:not([hidden])");
}

// Each table is sorted by itself, since results of different tests are not comparable.
function sortBy(name, descending = name !== "model") {
  const order = LENGTHS.includes(name) ? (a, b) => a - b : (a, b) => a.localeCompare(b, undefined, { numeric: true });
  for (const body of document.querySelectorAll("tbody")) {
    body.append(...[...body.rows].sort((a, b) => order(a.dataset[name], b.dataset[name]) * (descending ? -1 : 1)));
  }
  for (const button of document.querySelectorAll("[data-sort]")) {
    button.parentElement.ariaSort = button.dataset.sort !== name ? null : descending ? "descending" : "ascending";
  }
  sort.value = name;
}

find.addEventListener("input", filter);
verified.addEventListener("change", filter);
sort.addEventListener("change", () => sortBy(sort.value));
document.addEventListener("click", ({ target }) => {
  const now = target.parentElement?.ariaSort;
  if (target.dataset.sort) sortBy(target.dataset.sort, now ? now === "ascending" : undefined);
});
