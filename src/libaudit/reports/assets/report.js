"use strict";
const search = document.getElementById("search");

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0, all = 0;
  for (const owner of document.querySelectorAll(".owner")) {
    const before = shown;
    for (const library of owner.querySelectorAll(".library")) {
      library.hidden = !words.every((word) => library.dataset.words.includes(word));
      shown += !library.hidden;
      all += 1;
    }
    owner.hidden = shown === before;
    owner.open = words.length > 0;
  }
  document.getElementById("count").value = `${shown} of ${all}`;
}

function trace(node) {
  const lit = new Set(node ? [node.id] : []);
  for (const edge of document.querySelectorAll(".edge")) {
    const ends = edge.dataset.ends.split(" ");
    if (edge.classList.toggle("lit", Boolean(node) && ends.includes(node.id))) ends.forEach((id) => lit.add(id));
  }
  for (const other of document.querySelectorAll(".node")) other.classList.toggle("lit", lit.has(other.id));
  document.querySelector("svg").classList.toggle("tracing", Boolean(node));
}

for (const node of document.querySelectorAll(".node")) {
  for (const event of ["pointerenter", "focus"]) node.addEventListener(event, () => trace(node));
  for (const event of ["pointerleave", "blur"]) node.addEventListener(event, () => trace(null));
}
search.addEventListener("input", filter);
// A link such as report.html?q=libgomp opens with that search.
search.value = new URLSearchParams(location.search).get("q") ?? search.value;
filter();
