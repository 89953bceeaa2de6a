// Every page works without this. It adds search as you type, live updates, local times and keys.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const view = () => document.getElementById("view");

// The cookie has taken over, so the token leaves the address bar.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

// Times

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function showLocalTimes(root) {
  for (const element of all("time, .loop > header .quiet, .strip title", root)) {
    element.textContent = element.textContent.replace(
      /^(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC/,
      (_, day, time) => clock.format(new Date(`${day}T${time}Z`)),
    );
  }
}

// Replacing the part of the page that changes

let latest = new AbortController();
let shown = null;

async function fetchPage(url) {
  latest.abort();
  latest = new AbortController();
  const response = await fetch(url, { signal: latest.signal });
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function show(url) {
  const page = await fetchPage(url);
  const fresh = page.getElementById("view");
  if (!fresh) return location.assign(url);
  shown = fresh.outerHTML;
  showLocalTimes(fresh);
  view().replaceWith(fresh);
  document.title = page.title;
  history.replaceState(null, "", url);
}

// The server's own markup for each Item. One that has not changed stays as the reader left it.
const rendered = new WeakMap();
const ITEMS = ".loop > [id], .between > [id]";
const remember = (root) => all(ITEMS, root).forEach((item) => rendered.set(item, item.outerHTML));

async function refresh() {
  const fresh = (await fetchPage(location.href)).getElementById("view");
  if (!fresh || fresh.className !== view().className || view().querySelector(".blank") && !fresh.querySelector(".blank")) {
    return location.reload();
  }
  if (fresh.outerHTML === shown) return;
  shown = fresh.outerHTML;
  const following = innerHeight + scrollY >= document.body.scrollHeight - 40 && view().matches(".session");
  const [focused, top] = [document.activeElement, scrollY];
  const row = rows().indexOf(focused);
  remember(fresh);
  for (const item of all(ITEMS, fresh)) {
    const old = document.getElementById(item.id);
    if (old && rendered.get(old) === rendered.get(item)) item.replaceWith(old);
    else if (old?.open) item.open = true;
  }
  showLocalTimes(fresh);
  view().replaceWith(fresh);
  (focused.isConnected ? focused : rows()[row])?.focus({ preventScroll: true });
  scrollTo(0, following ? document.body.scrollHeight : top);
  // The page has filled up, and the reader was keeping pace with it.
  if (following && fresh.querySelector("[rel=next]")) await show("?at=end").then(followOn);
}

function followOn() {
  remember(document);
  scrollTo(0, document.body.scrollHeight);
}

let typing = null;
let waited = 0;

async function keepLive() {
  const every = Number(view()?.dataset.live);
  const busy = typing || !getSelection().isCollapsed || view()?.querySelector("input:focus");
  if (every && ++waited >= every && !document.hidden && !busy) {
    waited = 0;
    await refresh().catch(() => {}); // The server may be restarting. The next round tries again.
  }
  setTimeout(keepLive, 1000);
}

for (const form of all("form[data-instant]")) {
  const submit = (delay) => {
    clearTimeout(typing);
    latest.abort();
    const mine = (typing = setTimeout(async () => {
      const filled = [...new FormData(form)].filter(([, value]) => value);
      const url = location.pathname + (filled.length ? `?${new URLSearchParams(filled)}` : "");
      await show(url).catch((error) => error.name === "AbortError" || location.assign(url));
      if (typing === mine) typing = null;
    }, delay));
  };
  // Half of a date is not one, so the times wait a little longer.
  form.addEventListener("input", ({ target }) => submit(target.matches(".short") ? 700 : 90));
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.matches("input") && !event.isComposing) {
      event.preventDefault();
      submit(0);
    }
  });
}

// Text that the page left out

async function unfold(link) {
  delete link.dataset.unfold;
  const response = await fetch(`${link.pathname}/text`);
  if (!response.ok) return;
  const text = new DOMParser().parseFromString(await response.text(), "text/html");
  const rest = link.parentElement;
  if (rest.previousElementSibling?.matches("pre, .prose")) rest.previousElementSibling.remove();
  rest.replaceWith(...text.body.children);
}

const unfoldWithin = (root) => all("details[open] [data-unfold=opened]", root).forEach(unfold);

document.addEventListener("toggle", ({ target }) => unfoldWithin(target), true);
document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-unfold]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    unfold(link);
  }
});

function revealTarget() {
  const target = location.hash && document.getElementById(location.hash.slice(1));
  const folded = target && target.closest("details");
  if (folded) {
    folded.open = true;
    folded.scrollIntoView();
  }
}

// Some traces say that there was an image, and do not hold it.
function explainMissing(image) {
  image.closest?.(".picture")?.replaceWith("The trace does not hold this image.");
}

document.addEventListener("error", ({ target }) => explainMissing(target), true);

// Keys

const ROWS = "[data-row], .timeline .message, .timeline details > summary";
const rows = () => all(ROWS);

function move(by) {
  const found = rows();
  const at = found.indexOf(document.activeElement);
  const next = at < 0 ? found.find((row) => row.getBoundingClientRect().top >= 0) : found[at + by];
  if (!next) return;
  if (next.tabIndex < 0) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

const click = (selector, root = document) => root.querySelector(selector)?.click();
const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  n: () => click("[rel=next]"),
  p: () => click("[rel=prev]"),
  e: () => document.activeElement.matches(ROWS) && click("a.record", document.activeElement),
  "/": () => (document.getElementById("q") ? document.getElementById("q").focus() : location.assign("/#q")),
  "?": () => document.getElementById("keys").togglePopover(),
};
let previousKey = null;

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (target.matches("input, textarea, select")) {
    if (key === "Enter" && modified) target.form.requestSubmit();
    else if (key === "Escape" && !target.value) target.blur();
    else if (key === "ArrowDown" && target.type === "search") {
      event.preventDefault();
      move(1);
    }
    return;
  }
  const page = previousKey === "g" && all("[data-go]").find((link) => link.dataset.go === key);
  previousKey = key;
  if (modified || !(page || Object.hasOwn(KEYS, key))) return;
  event.preventDefault();
  if (page) page.click();
  else KEYS[key]();
});

// Start

shown = view()?.outerHTML;
remember(document);
showLocalTimes(document);
revealTarget();
unfoldWithin(document);
all(".picture img").filter((image) => image.complete && !image.naturalWidth).forEach(explainMissing);
addEventListener("hashchange", revealTarget);
setTimeout(keepLive, 1000);
