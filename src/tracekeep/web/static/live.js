// Live updates. Only what the server changed is touched, so that the reader's place, focus,
// typing and unfolded text all stay.

// For each element of the view, the server's own version of it.
const served = new WeakMap();
const withDescendants = (element) => [element, ...all("*", element)];

function pair(element, original) {
  const originals = withDescendants(original);
  withDescendants(element).forEach((each, index) => served.set(each, originals[index]));
  return element;
}

const copyOf = (original) => pair(document.importNode(original, true), original);
const hasText = (node) => node.nodeType === Node.TEXT_NODE && node.data.trim();
const isLeaf = (element) => element.matches(".body, pre") || [...element.childNodes].some(hasText);

// Children by their ids, or else by their kind and their place among that kind.
function keyed(children, originalOf = (child) => child) {
  const counts = {};
  return new Map(children.map((child) => {
    const { id, tagName, classList } = originalOf(child);
    const kind = id || `${tagName}.${classList[0]}`;
    counts[kind] = (counts[kind] ?? 0) + 1;
    return [`${kind} ${counts[kind]}`, child];
  }));
}

function patch(element, fresh) {
  const before = served.get(element);
  if (before.isEqualNode(fresh)) return;
  if (before.tagName !== fresh.tagName || isLeaf(before) || isLeaf(fresh)) return element.replaceWith(copyOf(fresh));
  served.set(element, fresh);
  for (const name of before.getAttributeNames()) if (!fresh.hasAttribute(name)) element.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (before.getAttribute(name) !== value) element.setAttribute(name, value);
  patchChildren(element, fresh);
}

function patchChildren(element, fresh) {
  const shown = keyed([...element.children].filter((child) => served.has(child)), (child) => served.get(child));
  const wanted = keyed([...fresh.children]);
  for (const [key, child] of shown) if (!wanted.has(key)) child.remove();
  let next = element.firstElementChild;
  for (const [key, original] of wanted) {
    const child = shown.get(key);
    if (child && child === next) next = next.nextElementSibling;
    else {
      const placed = element.insertBefore(child ?? copyOf(original), next);
      if (!child && original.nextSibling?.nodeType === Node.TEXT_NODE) placed.after(" ");
    }
    if (child) patch(child, original);
  }
}

// Following

const isAtBottom = () => innerHeight + scrollY >= document.body.scrollHeight - 40;
// A page that is too short to scroll is at its bottom too, which says nothing of its reader.
let wantsToFollow = new URL(location).searchParams.get("at") === "end";
addEventListener("scroll", () => (wantsToFollow = isAtBottom()));

// "The end" moves as a Session grows. From here on, the page is known by its first row.
function pinAddress() {
  if (view()?.dataset.address) history.replaceState(null, "", view().dataset.address);
}

function update(fresh) {
  const following = view().matches(".session") && wantsToFollow && isAtBottom();
  const anchor = scrollY && rows().find((row) => row.getBoundingClientRect().bottom > 0);
  const top = anchor && anchor.getBoundingClientRect().top;
  const focused = document.activeElement;
  const row = rows().indexOf(focused);
  patch(view(), fresh);
  showLocalTimes(view());
  pinAddress();
  if (!focused.isConnected) rows()[row]?.focus({ preventScroll: true });
  if (following) scrollTo(0, document.body.scrollHeight);
  else if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  unfoldWithin(view());
  markMatches();
  return following;
}

async function refresh(url = location.href) {
  const { page, status } = await fetchPage(url);
  if (status === 401) return warn("The server was started again. Open its new link to see what is new.");
  if (status >= 500) return warn("The server reports an error, so this page is not being updated.");
  warn("");
  const fresh = page.getElementById("view");
  if (!fresh || fresh.className !== view().className || view().querySelector(".blank") && !fresh.querySelector(".blank")) {
    return location.reload();
  }
  if (served.get(view()).isEqualNode(fresh)) return;
  // The page has filled up, and the reader was keeping pace with it.
  if (update(fresh) && fresh.querySelector("[rel=next]")) await refresh("?at=end");
}

// The server's absence

const warning = Object.assign(document.createElement("p"), { className: "notice offline", role: "alert" });

function warn(text) {
  if (warning.textContent !== text) warning.textContent = text;
  if (!text) warning.remove();
  else if (!warning.isConnected) document.body.append(warning);
}

const SILENCE = "The server does not answer, so this page is not being updated. It keeps trying.";
const PATIENCE_MS = 10_000;
let waited = 0;

async function keepLive() {
  const every = Number(view()?.dataset.live);
  if (every && ++waited >= every && !document.hidden && !typing && getSelection().isCollapsed) {
    waited = 0;
    const slow = setTimeout(warn, PATIENCE_MS, SILENCE);
    await refresh().catch((error) => error.name === "AbortError" || warn(SILENCE));
    clearTimeout(slow);
  }
  setTimeout(keepLive, 1000);
}
