// Times in the reader's zone.

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function showLocalTimes(root) {
  for (const element of all("time, .loop > header .quiet, .strip title", root)) {
    element.textContent = element.textContent.replace(
      /^(\d{4}-\d\d-\d\d) (\d\d:\d\d) UTC/,
      (_, day, time) => clock.format(new Date(`${day}T${time}Z`)),
    );
  }
}
