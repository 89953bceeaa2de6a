
// Reading: text that loads when it is unfolded, a search's matches, and the reader's place.

const sought = new URL(location).searchParams.getAll("mark").filter((words) => words.trim());
const targetItem = () => document.getElementById(location.hash.slice(1));
const bodyOf = (item) => item?.querySelector(":scope > .body");

// Text that the page left out

const loading = new WeakMap();

async function load(body, options = []) {
  const item = body.parentElement;
  const marks = item === targetItem() ? sought.map((words) => ["mark", words]) : [];
  const response = await fetch(`/items/${item.id.slice(1)}/text?${new URLSearchParams([...marks, ...options])}`);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  body.replaceChildren(...page.body.children);
  body.classList.add("whole");
  markMatches();
}

// If that fails, the link stays, and can be tried again.
function unfold(body) {
  if (!loading.has(body)) loading.set(body, load(body).catch(() => loading.delete(body)));
  return loading.get(body);
}

function unfoldWithin(root) {
  const waiting = all("details[open] .body:has([data-unfold=opened])", root);
  return Promise.all(waiting.map(unfold));
}

document.addEventListener("toggle", ({ target }) => unfoldWithin(target), true);
document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-unfold]");
  if (link && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    const body = link.closest(".body");
    await unfold(body);
    if (!loading.has(body)) location.assign(link.href); // Which shows what went wrong.
  }
});

// Some traces say that there was an image, and do not hold it.
function explainMissing(image) {
  image.closest?.(".picture")?.replaceChildren("The trace does not hold this image.");
}

document.addEventListener("error", ({ target }) => explainMissing(target), true);

// Matches. They are ranges and not elements, since one may span Markdown's or code's markup.

const MOST_MATCHES = 200;
// In characters: how near to each other words must be to count as one place.
const NEAR = 150;

function patternOf(words) {
  const literal = words.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, "\\s+");
  const atWordStart = new RegExp(`(?<![\\p{L}\\p{N}])${literal}`, "giu");
  const text = (targetItem() || document.querySelector("h1"))?.textContent ?? "";
  return text.search(atWordStart) >= 0 ? atWordStart : new RegExp(literal, "giu");
}

function matchesIn(element, patterns) {
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const nodes = [];
  let text = "";
  while (walker.nextNode()) {
    nodes.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.data;
  }
  const pointAt = (at) => {
    const { node, start } = nodes.findLast((each) => each.start <= at);
    return [node, at - start];
  };
  return patterns.flatMap((pattern) => [...text.matchAll(pattern)].slice(0, MOST_MATCHES).map((found) => {
    const range = new Range();
    range.setStart(...pointAt(found.index));
    range.setEnd(...pointAt(found.index + found[0].length));
    return { pattern, at: found.index, range };
  }));
}

function markMatches() {
  if (!sought.length) return;
  const patterns = sought.map(patternOf);
  const matches = all("h1, .timeline :is(.body, .gist)").flatMap((each) => matchesIn(each, patterns));
  CSS.highlights?.set("match", new Highlight(...matches.map(({ range }) => range)));
}

// Where most of the words meet, as in the hit's snippet.
function bestMatch(element) {
  const matches = matchesIn(element, sought.map(patternOf)).sort((a, b) => a.at - b.at);
  const count = (some) => new Set(some.map(({ pattern }) => pattern)).size;
  const counts = matches.map((first) => count(matches.filter(({ at }) => at >= first.at && at < first.at + NEAR)));
  return { range: matches[counts.indexOf(Math.max(...counts))]?.range, hasAll: count(matches) === sought.length };
}

function scrollToRange(range) {
  const box = range.startContainer.parentElement.closest("pre, table");
  if (box) {
    const [inner, outer] = [range.getBoundingClientRect(), box.getBoundingClientRect()];
    box.scrollBy(inner.left - outer.left - box.clientWidth / 2, inner.top - outer.top - box.clientHeight / 3);
  }
  if (range.getBoundingClientRect().bottom > innerHeight * 0.8) {
    scrollBy(0, range.getBoundingClientRect().top - innerHeight / 2);
  }
}

async function revealTarget() {
  const target = targetItem();
  if (!target?.matches(".timeline [id^=i]")) {
    if (target?.closest("details")) target.closest("details").open = true;
    return target?.closest("details")?.scrollIntoView();
  }
  const folded = target.closest("details");
  if (folded) folded.open = true;
  await unfoldWithin(document);
  const body = sought.length ? bodyOf(target) : null;
  if (body?.querySelector("a[data-unfold]")) await unfold(body);
  // The match may be in what Markdown or a diff does not show.
  if (body && !bestMatch(body).hasAll) await load(body, [["plain", "1"]]).catch(() => {});
  (folded ?? target).scrollIntoView();
  if (target.getBoundingClientRect().top > innerHeight / 2) target.scrollIntoView();
  const { range } = sought.length ? bestMatch(body || target) : {};
  if (range) scrollToRange(range);
}

// The reader's place, for Back and for reloading. Pages are never stored, so the browser forgets it.

const PLACES_KEPT = 20;
const places = () => JSON.parse(sessionStorage.getItem("places") ?? "[]");

function savePlace() {
  const place = {
    url: location.href,
    open: all("main details").map((each) => each.open),
    whole: all(".body.whole").map((body) => body.parentElement.id),
    scrolled: all("main pre").map((each) => each.scrollTop),
    row: rows().indexOf(document.activeElement.closest(ROWS)),
    top: scrollY,
  };
  sessionStorage.setItem("places", JSON.stringify([place, ...places()].slice(0, PLACES_KEPT)));
}

async function restorePlace({ open, whole, scrolled, row, top }) {
  all("main details").forEach((each, index) => (each.open = open[index] ?? each.open));
  await Promise.all(whole.map((id) => bodyOf(document.getElementById(id))).filter(Boolean).map(unfold));
  all("main pre").forEach((each, index) => (each.scrollTop = scrolled[index] ?? 0));
  if (rows()[row]) focusRow(rows()[row]);
  scrollTo(0, top);
}

async function findPlace() {
  const isReturn = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  const place = isReturn && places().find(({ url }) => url === location.href);
  return place ? restorePlace(place) : revealTarget();
}

// Copying. Without the clipboard, as over plain HTTP to another machine, the text is selected.

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = document.getElementById(target.dataset.copy);
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text);
    target.textContent = "Selected";
  }
  setTimeout(() => (target.textContent = "Copy"), 2000);
});
