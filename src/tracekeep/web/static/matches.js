// A search's matches. They are ranges and not elements, since one may span Markdown's or code's markup.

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
