// What happens once a page has loaded.

if (view()) pair(view(), view().cloneNode(true));
pinAddress();
showLocalTimes(document);
markMatches();
findPlace().then(() => addEventListener("pagehide", savePlace));
unfoldWithin(document);
all(".picture img").filter((image) => image.complete && !image.naturalWidth).forEach(explainMissing);
all("[data-answers]").forEach(loadAnswers);
addEventListener("hashchange", revealTarget);
setTimeout(keepLive, 1000);
