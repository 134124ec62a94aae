// The server renders and escapes all that is shown. This script only fetches it, places it and handles keys.
// Each transport defines `connect()`, which gives `send(request, changesFiles)` and where the review starts.
"use strict";
const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const narrow = matchMedia("(max-width: 820px)");
const TIME_FORMAT = { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
const kept = new Set(recall("kept") ?? []);
const opened = new Set();
let link, seen = {}, olderPieces = 0, announced, hiddenVersion, wantsSplit = recall("split") ?? false, refreshing = Promise.resolve();

// A sandboxed frame has no storage, and throws.
function recall(name) { try { return JSON.parse(sessionStorage.getItem(name)); } catch { return null; } }
function remember(name, value) { try { sessionStorage.setItem(name, JSON.stringify(value)); } catch {} }

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

const isSplit = () => wantsSplit && !narrow.matches;
const look = (request) => link.send({ since: link.since, agent: link.agent, ...request }, false);

// Leaves in place each child whose id has not changed, so that what is open, focused or scrolled to stays so.
function reconcile(parent, children) {
  const ids = new Set(children.map((child) => child.id));
  for (const old of [...parent.children]) if (!old.id || !ids.has(old.id)) old.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    const placed = (child.id && document.getElementById(child.id)) || child;
    if (placed === next) next = next.nextElementSibling;
    else parent.insertBefore(placed, next);
  }
}

function refresh() {
  refreshing = refreshing.then(load).catch(showOffline);
  return refreshing;
}

async function load() {
  const lists = {}, isFirst = !seen.version;
  let answer = { next: 0 };
  while (answer.next != null) {
    answer = await look({ show: "overview", from: answer.next });
    for (const part of parse(answer.html).children) (lists[part.dataset.into] ??= []).push(...part.children);
    if (answer.attention) {
      drawAttention(answer.attention);
      await addOlderEntries(lists.timeline);
    }
    // A long list comes in pieces, and the first need not wait for the rest.
    if (!isFirst && answer.next != null) continue;
    await fillSuccessors(lists.files);
    const refocus = rememberFocus();
    for (const [id, children] of Object.entries(lists)) reconcile(document.getElementById(id), children);
    refreshMarks();
    refocus();
  }
  seen = answer;
}

async function addOlderEntries(entries) {
  for (let piece = 0; piece < olderPieces && entries.at(-1).matches(".older"); piece++) {
    const older = parse((await look({ show: "timeline", from: +entries.pop().dataset.from })).html).children;
    // The agent may have gone on in between, which shifts the pieces.
    const ids = new Set(entries.map((entry) => entry.id));
    entries.push(...[...older].filter((entry) => !ids.has(entry.id)));
  }
}

// The title counts what waits for the person, and what is new of it is sent after one who has walked away.
function drawAttention({ project, waiting }) {
  document.title = `${waiting.length ? `(${waiting.length}) ` : ""}${project} · Review`;
  const news = waiting.filter((line) => announced && !announced.includes(line));
  if (news.length && !document.hasFocus()) link.notify?.(`${project} waits for you`, news.join("\n"));
  announced = waiting;
}

// A card that replaces one on the screen comes with its diff, so that the page does not jump.
function fillSuccessors(cards) {
  const isOnScreen = (box) => box.bottom > 0 && box.top < innerHeight;
  const shown = all("#files .file[data-filled]:not(.folded)").filter((file) => isOnScreen(file.getBoundingClientRect()));
  const paths = new Set(shown.map((file) => file.dataset.path));
  const successors = cards.filter((card) => paths.has(card.dataset.path) && !document.getElementById(card.id));
  return Promise.all(successors.map((card) => fold(card, false)));
}

// Gives a function that puts the focus, if its card has gone, on the hunk or the file that is now in its place.
function rememberFocus() {
  const file = document.activeElement.closest("#files .file"), hunk = document.activeElement.closest(".hunk");
  const [fileAt, hunkAt] = [all("#files .file").indexOf(file), file ? all(".hunk", file).indexOf(hunk) : -1];
  const nearest = (elements, at) => elements[Math.min(at, elements.length - 1)];
  return () => {
    if (!file || file.isConnected) return;
    const files = all("#files .file"), same = files.find((each) => each.dataset.path === file.dataset.path);
    (same ? nearest(all(".hunk", same), hunkAt) ?? same : nearest(files, fileAt))?.focus({ preventScroll: true });
  };
}

function refreshMarks() {
  for (const file of all(".file:not([data-watched])")) {
    file.dataset.watched = "";
    if (kept.has(file.id)) keep(file, true);
    nearScreen.observe(file);
  }
  for (const time of all("time:empty")) time.textContent = new Date(time.dateTime).toLocaleString([], TIME_FORMAT);
  // A job's entry is replaced as its output grows.
  for (const button of all("[data-do=call][aria-expanded=false]")) if (opened.has(detailsKey(button))) button.click();
  placeComments();
  const files = all("#files .file");
  for (const row of all("#tree a")) row.classList.toggle("kept", kept.has(row.dataset.file));
  const done = files.filter((file) => kept.has(file.id)).length;
  one("#progress").textContent = done ? `${done} of ${files.length} kept` : "";
  one("main").classList.toggle("empty", !one("#tree a"));
  filter();
}

const detailsKey = (button) => button.closest("#work, #commits, #timeline").id + button.dataset.request;

const nearScreen = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => fill(entry.target)),
  { rootMargin: "600px" },
);

const address = (file) => ({ change: file.dataset.change, file: file.dataset.key, split: isSplit() });

async function fill(file) {
  if ("filled" in file.dataset || file.classList.contains("folded") || !file.dataset.key) return;
  file.dataset.filled = "";
  const body = one(".body", file);
  try {
    body.replaceChildren(parse((await look({ show: "file", ...address(file), from: 0 })).html));
    markKeptHunks(file);
    placeComments();
  } catch (error) {
    body.textContent = error.message;
    delete file.dataset.filled;
  }
}

const hunkId = (file, hunk) => `${file.dataset.path}/${hunk.dataset.hunk}`;

function markKeptHunks(file) {
  for (const hunk of all(".hunk", file)) {
    const isKept = kept.has(hunkId(file, hunk));
    hunk.classList.toggle("kept", isKept);
    one("[data-do=keep]", hunk)?.setAttribute("aria-pressed", isKept);
  }
}

function fold(file, isFolded) {
  file.classList.toggle("folded", isFolded);
  one("[data-do=fold]", file).setAttribute("aria-expanded", !isFolded);
  if (!isFolded) return fill(file);
}

function keep(file, isKept) {
  file.classList.toggle("kept", isKept);
  one("header [data-do=keep]", file)?.setAttribute("aria-pressed", isKept);
  fold(file, isKept);
}

function filter() {
  const wanted = one("#filter").value.toLowerCase();
  let closedAt = Infinity;
  for (const row of all("#tree > li")) {
    const { depth, file } = row.firstElementChild.dataset, card = file && document.getElementById(file);
    if (+depth <= closedAt) closedAt = Infinity;
    if (card) card.hidden = !card.dataset.path.toLowerCase().includes(wanted);
    row.hidden = wanted ? !card || card.hidden : +depth > closedAt;
    if (!row.hidden && one("[aria-expanded=false]", row)) closedAt = +depth;
  }
}

function say(html) { one("#toast").replaceChildren(parse(html)); }

function showOffline(error) {
  one("#offline").textContent = error?.message ?? "";
}

// Says whether it was done.
async function act(request) {
  let isDone = false;
  document.body.setAttribute("aria-busy", true);
  try {
    say((await link.send({ since: link.since, agent: link.agent, newest: seen.newest, ...request }, true)).html);
    isDone = !one("#toast .failed");
    if (request.do === "accept" && isDone) link.since = "review";
  } catch (error) {
    showOffline(error);
  }
  await refresh();
  document.body.removeAttribute("aria-busy");
  return isDone;
}

function layOut() {
  one("[data-do=split]").setAttribute("aria-pressed", isSplit());
  one("[data-do=unified]").setAttribute("aria-pressed", !isSplit());
  for (const file of all(".file[data-filled]")) {
    delete file.dataset.filled;
    nearScreen.unobserve(file);
    nearScreen.observe(file);
  }
}

function showTab(name) {
  for (const tab of all("[role=tab]")) {
    tab.setAttribute("aria-selected", tab.dataset.tab === name);
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab.dataset.tab !== name;
  }
}

function chooseSplit(isWanted) {
  remember("split", (wantsSplit = isWanted));
  layOut();
}

const toggle = (button) => {
  button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true");
  return button.getAttribute("aria-expanded") === "true";
};

const actions = {
  // The request was written by the server, on the button.
  act(button) {
    if (button.closest("#drop-all") && one("#files .kept")) say(one("#kept-warning").innerHTML);
    else if (!document.body.hasAttribute("aria-busy")) act(JSON.parse(button.dataset.request));
  },
  async more(button, file) {
    const answer = await look({ ...address(file), ...JSON.parse(button.dataset.request) });
    button.closest("tbody").replaceWith(...all("tbody", parse(answer.html)));
    markKeptHunks(file);
    placeComments();
  },
  async call(button) {
    const body = one(".call-body", button.closest(".call, .run")), isOpen = toggle(button);
    opened[isOpen ? "add" : "delete"](detailsKey(button));
    body.replaceChildren(...(isOpen ? [parse((await look(JSON.parse(button.dataset.request))).html)] : []));
    one(".output", body)?.scrollTo(0, 1e6);
    refreshMarks();
  },
  older() {
    olderPieces++;
    return refresh();
  },
  notify: () => link.askToNotify(),
  keep(button, file) {
    const hunk = button.closest(".hunk"), id = hunk ? hunkId(file, hunk) : file.id;
    kept.delete(id) || kept.add(id);
    remember("kept", [...kept]);
    hunk ? markKeptHunks(file) : keep(file, kept.has(id));
    refreshMarks();
  },
  fold: (_, file) => fold(file, !file.classList.contains("folded")),
  folder(button) { toggle(button); filter(); },
  jump: (row) => visit(document.getElementById(row.dataset.file), true),
  tab: (button) => showTab(button.dataset.tab),
  split: () => chooseSplit(true),
  unified: () => chooseSplit(false),
  theme() {
    const root = document.documentElement;
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
  },
  help: () => one("#help").showModal(),
  close: () => one("#help").close(),
  dismiss: () => say(""),
  expand: () => link.expand(),
};

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-do]");
  // By the second click of a double click, another file's button may have moved under the pointer.
  if (!button || (event.detail > 1 && button.dataset.do === "act")) return;
  event.preventDefault();
  try { await actions[button.dataset.do](button, button.closest(".file")); } catch (error) { showOffline(error); }
});

function visit(element, unfolds) {
  if (unfolds) fold(element, false);
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block: "start" });
}

// Moves the focus to the next or the previous of the elements that are shown.
function step(selector, forward) {
  const here = document.activeElement, current = here.closest(selector);
  const side = forward ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const others = all(selector).filter((it) => it !== current && it.offsetParent && here.compareDocumentPosition(it) & side);
  if (others.length) visit(others.at(forward ? 0 : -1));
}

const press = (selector) => {
  const focused = document.activeElement.closest(".hunk[data-hunk], .file");
  if (focused) one(selector, focused)?.click();
};

const keys = {
  j: () => step(".file", true),
  k: () => step(".file", false),
  n: () => step(".hunk[tabindex]", true),
  p: () => step(".hunk[tabindex]", false),
  y: () => press("[data-do=keep]"),
  d: () => press(".drop"),
  o: () => one("[data-do=fold]", document.activeElement.closest(".file") ?? parse(""))?.click(),
  u: () => one("#toast .undo")?.click(),
  s: () => chooseSplit(!wantsSplit),
  t: () => one("[role=tab][aria-selected=false]").click(),
  "/": () => one("#filter").focus(),
  "?": actions.help,
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return event.target.blur(), say("");
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea") || !keys[event.key]) return;
  event.preventDefault();
  if (!event.repeat || "jknp".includes(event.key)) keys[event.key]();
});

async function follow() {
  try {
    const { version } = await look({ show: "version" });
    showOffline();
    if (!document.hidden && version !== seen.version) await refresh();
    // Out of sight, only the title is kept up, which looks at no file.
    if (document.hidden && version !== hiddenVersion) drawAttention((await look({ show: "waiting" })).attention);
    hiddenVersion = document.hidden ? version : undefined;
  } catch (error) {
    showOffline(error);
  }
  if (!link.isClosed) setTimeout(follow, link.pollMilliseconds);
}

one("#filter").addEventListener("input", filter);
one("#summary").addEventListener("change", (event) => {
  link.agent = event.target.value;
  refresh();
});
narrow.addEventListener("change", layOut);
// Only a full load looks at the files, which the person may have edited in another window.
addEventListener("focus", () => seen.version && !document.hidden && refresh());
connect().then(async (connected) => {
  link = connected;
  layOut();
  await refresh();
  follow();
}, showOffline);
