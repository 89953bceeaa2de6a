// Text that the page left out, which loads when it is unfolded.

const sought = new URL(location).searchParams.getAll("mark").filter((words) => words.trim());
const targetItem = () => document.getElementById(location.hash.slice(1));
const bodyOf = (item) => item?.querySelector(":scope > .body");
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
