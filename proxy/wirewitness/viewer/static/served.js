// What needs the server: filling in slow parts, loading more of a list, copying.
"use strict";

const leaving = new AbortController();
addEventListener("pagehide", (event) => event.persisted || leaving.abort());

// The server's HTML for an address, or null if it has gone or cannot show that.
async function fetched(url) {
  try {
    const response = await fetch(url, { signal: leaving.signal });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

// Each element of the answer takes the place of the one that has its id.
async function fill(url) {
  for (const part of [...((await fetched(url))?.body.children ?? [])]) {
    document.getElementById(part.id)?.replaceWith(part);
  }
  arrived();
}

async function loadMore(link) {
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  const list = (await fetched(link.href))?.getElementById("list");
  link.ariaBusy = null;
  if (!list) return;
  const earlier = link.matches(".earlier");
  all(earlier ? ".later, .records" : ".earlier", list).forEach((each) => each.remove());
  const anchor = link.nextElementSibling;
  const top = anchor?.getBoundingClientRect().top;
  link.replaceWith(...list.children);
  if (earlier) scrollBy(0, anchor.getBoundingClientRect().top - top);
  arrived();
}

const nearEnd = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && loadMore(entry.target)),
  { rootMargin: "1200px" },
);

function arrived() {
  dress();
  markLosses();
  markTurn();
  all(".later").forEach((link) => nearEnd.observe(link));
}

function markTurn() {
  const round = all(".round").find((each) => each.getBoundingClientRect().bottom > 140);
  for (const link of all(".outline a")) {
    link.classList.toggle("here", link.dataset.turn === round?.dataset.turn);
  }
}

// Coming from a search: open what holds the words, and mark them.
function showFound(words, root) {
  const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const ranges = [];
  while (texts.nextNode()) {
    const text = texts.currentNode;
    const at = text.data.toLowerCase().indexOf(words.toLowerCase());
    if (at < 0 || at + words.length > text.length) continue;
    ranges.push(new Range());
    ranges.at(-1).setStart(text, at);
    ranges.at(-1).setEnd(text, at + words.length);
  }
  for (const { startContainer } of ranges) {
    for (let around = startContainer.parentElement; around; around = around.parentElement) {
      if (around.matches("details")) around.open = true;
      if (around.matches(".clamp")) expand(around);
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
  const last = ranges.at(-1);
  const box = last?.startContainer.parentElement.closest(".scroll");
  if (box) box.scrollTop = last.getBoundingClientRect().top - box.getBoundingClientRect().top - 80;
}

actions.copy = async (button) => {
  const response = await fetch(button.dataset.from);
  const text = await response.text();
  const label = button.querySelector("span");
  if (!response.ok || !navigator.clipboard) return location.assign(button.dataset.from);
  await navigator.clipboard.writeText(text).then(
    () => (label.textContent = "Copied"),
    () => location.assign(button.dataset.from),
  );
};

addEventListener("click", (event) => {
  const link = event.target.closest(".more, .outline a");
  if (!link || event.ctrlKey || event.metaKey) return;
  const target = link.hash && document.getElementById(link.hash.slice(1));
  if (link.matches(".more")) loadMore(link);
  else if (target) target.scrollIntoView();
  else return;
  event.preventDefault();
});
addEventListener("change", ({ target }) => target.closest("[data-auto]")?.requestSubmit());
addEventListener("scroll", markTurn, { passive: true });

// After the first paint, so that the first screen waits for none of it.
requestAnimationFrame(() =>
  setTimeout(() => {
    const words = new URLSearchParams(location.search).get("q");
    const round = document.querySelector(".round");
    if (words && round) showFound(words, round);
    arrived();
    for (const part of all("[data-fill]")) fill(part.dataset.fill);
  }),
);
