// A long cycle's answers, which come after its page. If that fails, their link stays.

async function loadAnswers(link) {
  const waiting = Object.assign(document.createElement("span"), { className: "quiet", textContent: "Checking the cycle…" });
  link.replaceWith(waiting);
  const answers = await fetchPage(link.href).then(({ page }) => page.getElementById("why"), () => null);
  if (answers) document.getElementById("why").replaceWith(answers);
  else waiting.replaceWith(link);
}
