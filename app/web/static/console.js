// Every page works without this. It moves the progress bar, and brings an answer into view.

const POLL_MILLISECONDS = 300;

async function follow(panel) {
  const response = await fetch(panel.dataset.job, { redirect: "manual" }).catch(() => null);
  if (response) {
    const job = response.ok ? await response.json() : {};
    if (job.status !== "queued" && job.status !== "running") return location.reload();
    const label = panel.querySelector("label");
    const stage = job.stage ? job.stage[0].toUpperCase() + job.stage.slice(1) : label.textContent;
    if (label.textContent !== stage) label.textContent = stage;
    panel.querySelector("progress").value = job.progress;
  }
  setTimeout(follow, POLL_MILLISECONDS, panel);
}

document.querySelectorAll("[data-job]").forEach(follow);
document.querySelector("#answer")?.scrollIntoView();

// A second click would upload or train twice.
addEventListener("submit", (event) => {
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});
