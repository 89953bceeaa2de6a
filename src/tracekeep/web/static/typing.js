// Search as you type, which replaces the part of the page that changes.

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
