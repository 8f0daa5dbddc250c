// What every page does, served or not: the theme, long texts, and the keyboard.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const shown = (selector) => all(selector).filter((element) => element.checkVisibility());

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function remembered(theme) {
  try {
    if (theme) localStorage.theme = theme;
    return localStorage.theme;
  } catch {
    return theme; // A file in a mail client has no storage.
  }
}
document.documentElement.dataset.theme = remembered() ?? "";

function expand(clamp) {
  clamp.classList.remove("clamp");
  clamp.querySelector(":scope > button")?.remove();
}

function unfold(root) {
  const folds = [root, ...all("details", root)].filter((each) => each.matches("details"));
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

// Readies what has just come into the page.
function dress(root = document) {
  for (const clamp of all(".clamp:not(:has(> button))", root)) {
    const button = clamp.appendChild(element("button", "button", "Show all"));
    button.addEventListener("click", () => expand(clamp));
  }
  for (const text of all(".view pre:has(mark):not(.scrolled)", root)) {
    if (text.scrollHeight <= text.clientHeight) continue;
    text.classList.add("scrolled");
    text.scrollTop = text.querySelector("mark").offsetTop - 92;
  }
}

function step(by) {
  const stops = shown("[data-stop]");
  const current = document.querySelector(".current");
  const inView = (stop) => {
    const { top, bottom } = stop.getBoundingClientRect();
    return bottom > 70 && top < innerHeight;
  };
  const next = current && inView(current) ? stops[stops.indexOf(current) + by] : stops.find(inView);
  if (!next) return;
  current?.classList.remove("current");
  next.classList.add("current");
  next.scrollIntoView({ block: next.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

const actions = {
  theme() {
    const root = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = remembered((root.dataset.theme || system) === "dark" ? "light" : "dark");
  },
};

const keys = {
  j: () => step(1),
  k: () => step(-1),
  e: () => unfold(shown(".page")[0]),
  o: (current) => current && unfold(current),
  Enter: (current) => (current?.querySelector("[data-go]") ?? current)?.click(),
};

addEventListener("click", ({ target }) => {
  const button = target.closest("[data-do]");
  if (button) actions[button.dataset.do](button);
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input, select")) return void (key === "Escape" && target.blur());
  if (key === "Enter" && target !== document.body) return;
  const control = shown("[data-key]").find((each) => each.dataset.key === key);
  if (control) control.matches("input") ? control.select() : control.click();
  else if (keys[key]) keys[key](document.querySelector(".current"));
  else return;
  event.preventDefault();
});

// In the one file, pages are sections, and the address says which is shown.
function markTab() {
  const page = shown(".one-file > .page")[0];
  if (!page) return;
  for (const tab of all(".tabs a")) tab.ariaCurrent = tab.hash === `#${page.id}` ? "page" : null;
  dress(page);
}

function markLosses(root = document) {
  const calls = new Set(document.getElementById("badge")?.dataset.losses?.split(" "));
  for (const each of all("[data-call]", root)) each.classList.toggle("has-loss", calls.has(each.dataset.call));
}

addEventListener("hashchange", markTab);
addEventListener("load", markTab);
addEventListener("DOMContentLoaded", () => (dress(), markLosses()));
