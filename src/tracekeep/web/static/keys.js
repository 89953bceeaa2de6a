// Moving about with the keyboard.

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
