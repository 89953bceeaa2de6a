// The reader's place, for Back and for reloading. Pages are never stored, so the browser forgets it.

const PLACES_KEPT = 20;
const places = () => JSON.parse(sessionStorage.getItem("places") ?? "[]");

function savePlace() {
  const place = {
    url: location.href,
    open: all("main details").map((each) => each.open),
    whole: all(".body.whole").map((body) => body.parentElement.id),
    scrolled: all("main pre").map((each) => each.scrollTop),
    row: rows().indexOf(document.activeElement?.closest(ROWS)),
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
