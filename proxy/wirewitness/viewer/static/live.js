// A capture that is still being written: the Thinking panel, and the page beside it.
"use strict";

const panel = document.getElementById("live");
const feed = panel.querySelector(".feed");
const sections = new Map();
const KEPT = 20;

function grow(section, kind, text) {
  let block = section.lastElementChild;
  if (!block.matches(`.${kind}`)) block = section.appendChild(element("div", `plain ${kind}`));
  block.append(text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd")); // They reorder text.
}

const tell = {
  call_started(_, { call }) {
    const section = feed.appendChild(element("section", ""));
    const link = Object.assign(element("a", "", `Call ${call}`), { href: `${panel.dataset.calls}/${call}` });
    section.appendChild(element("header", "")).append(link, element("small", "", "waiting"));
    sections.set(call, section);
    all(".empty", feed).forEach((each) => each.remove());
    for (const old of all("section.done", feed).slice(0, -KEPT)) old.remove();
  },
  reasoning_delta(section, { text }) {
    grow(section, "thought", text);
    return "thinking";
  },
  text_delta(section, { text }) {
    grow(section, "spoken", text);
    return "answering";
  },
  tool_called(section, { name, arguments: values, raw }) {
    section.append(element("code", "", `${name} ${raw ?? JSON.stringify(values)}`));
  },
  call_completed(section, { outcome, model, error }) {
    section.classList.add("done");
    if (error) section.append(element("div", "notice bad", error));
    return outcome === "complete" ? (model ?? outcome) : outcome;
  },
};

function hear(events) {
  const atEnd = feed.scrollHeight - feed.scrollTop - feed.clientHeight < 60;
  for (const event of events) {
    const section = sections.get(event.call);
    const state = tell[event.type]?.(section, event);
    if (state) section.querySelector("small").textContent = state;
  }
  if (atEnd) feed.scrollTop = feed.scrollHeight;
  if (events.some(({ type }) => type.startsWith("call_"))) refresh();
}

// Swap in what has changed, and leave open what the reader has opened.
function renew(old, fresh) {
  const [before, after] = [old, fresh].map((root) => all("details", root));
  after.forEach((fold, at) => (fold.open = before[at]?.open ?? fold.open));
  fresh.classList.toggle("current", old.matches(".current"));
  old.replaceWith(fresh);
}

async function renewRounds(list) {
  if (list.querySelector(".later")) return; // The reader has yet to reach the end.
  const recent = all(".round", list).slice(-60);
  const first = (recent.find((round) => round.matches(".unsettled")) ?? recent.at(-1))?.dataset.call ?? 1;
  const fresh = (await fetched(`?first=${first}&size=100`))?.getElementById("list");
  const atEnd = document.documentElement.scrollHeight - scrollY - innerHeight < 120;
  for (const part of fresh ? all(":scope > :is(.round, .later)", fresh) : []) {
    const old = document.getElementById(part.id);
    list.querySelector(":scope > .empty")?.remove();
    old ? renew(old, part) : list.append(part);
  }
  if (atEnd) scrollTo(0, document.documentElement.scrollHeight);
}

async function renewPage() {
  const main = document.getElementById("main");
  if (main.querySelector("form:focus-within") || !getSelection().isCollapsed) return;
  const rows = all("#list > :not(.more)").length;
  const url = new URL(location);
  if (rows) url.searchParams.set("size", rows + 20);
  const fresh = (await fetched(url))?.getElementById("main");
  if (fresh) renew(main, fresh);
}

let refreshing = false;
let wanted = false;

async function refresh() {
  wanted = true;
  if (refreshing) return;
  for (refreshing = true; wanted; await new Promise((done) => setTimeout(done, 250))) {
    wanted = false;
    const rounds = document.querySelector(".rounds");
    await (rounds ? renewRounds(rounds) : renewPage());
    arrived();
    for (const { dataset } of all("[data-fill], [data-refill]")) await fill(dataset.fill ?? dataset.refill);
  }
  refreshing = false;
}

// A hidden tab lets go of its connection: a browser allows only six to one server.
let source;
function connect() {
  source?.close();
  if (document.hidden || panel.matches(".over")) return;
  source = new EventSource(panel.dataset.feed);
  source.onopen = () => sections.forEach((section) => section.remove());
  source.onmessage = ({ data }) => hear(JSON.parse(data));
  source.addEventListener("over", () => {
    source.close();
    panel.classList.add("over");
    panel.querySelector("h2 small").textContent = "the recording has ended";
    refresh();
  });
}
document.addEventListener("visibilitychange", connect);
connect();
