"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const linesOf = (element) => (element.dataset.lines ?? "").split(" ").filter(Boolean);
const stepsOf = (element) => (element.dataset.step ?? "").split(",").filter(Boolean);
const linked = (event) => event.target.closest("[data-lines], [data-step]");

const byLine = new Map();
for (const element of all("[data-lines]")) {
  for (const line of linesOf(element)) {
    if (!byLine.has(line)) byLine.set(line, []);
    byLine.get(line).push(element);
  }
}

// A step leads to its lines and to its own other appearances, not to each step that shares a line with it.
function relatives(element) {
  const steps = stepsOf(element);
  const found = linesOf(element).flatMap((line) => byLine.get(line));
  if (!steps.length) return found;
  const same = all("[data-step]").filter((other) => steps.includes(other.dataset.step));
  return [element, ...same, ...found.filter((other) => other.matches(".row"))];
}

function mark(name, element) {
  for (const old of all("." + name)) old.classList.remove(name);
  for (const other of element ? relatives(element) : []) other.classList.add(name);
}

function reveal(except) {
  for (const pane of all("aside, section, .picture, .refusals")) {
    const first = pane.querySelector(".kept");
    if (!first || pane.contains(except)) continue;
    const [inner, outer] = [first.getBoundingClientRect(), pane.getBoundingClientRect()];
    if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - 60;
  }
}

function show(chosen) {
  for (const tab of all("[role=tab]")) {
    tab.setAttribute("aria-selected", tab === chosen);
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  reveal(null);
}

let kept = null;
function choose(event) {
  if (event.target.matches("[role=tab]")) return show(event.target);
  if (event.target.closest("label, summary")) return;
  kept = linked(event) === kept ? null : linked(event);
  mark("kept", kept);
  reveal(kept);
}

document.addEventListener("mouseover", (event) => mark("pointed", linked(event)));
document.addEventListener("click", choose);
document.addEventListener("keydown", (event) => event.key === "Enter" && linked(event) && choose(event));
show(document.querySelector("[role=tab]"));
