// Every page works without this. It adds search as you type, local times and keys.
// It is served as one script with live.js, reading.js and start.js.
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

async function fetchPage(url) {
  latest.abort();
  latest = new AbortController();
  const response = await fetch(url, { signal: latest.signal });
  return { page: new DOMParser().parseFromString(await response.text(), "text/html"), status: response.status };
}

async function show(url) {
  const { page } = await fetchPage(url);
  const fresh = page.getElementById("view");
  if (!fresh) return location.assign(url);
  view().replaceWith(copyOf(fresh));
  showLocalTimes(view());
  document.title = page.title;
  history.replaceState(null, "", url);
}

let typing = null;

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

// Keys

const ROWS = "[data-row], .timeline .message, .timeline details > summary";
const rows = () => all(ROWS);

function focusRow(row) {
  if (row.tabIndex < 0) row.tabIndex = -1;
  row.focus({ preventScroll: true });
}

function move(by) {
  const found = rows();
  const at = found.indexOf(document.activeElement);
  const next = at < 0 ? found.find((row) => row.getBoundingClientRect().top >= 0) : found[at + by];
  if (!next) return;
  focusRow(next);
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
