// Every page works without this. It sends forms without leaving the page, and moves progress bars.

const POLL_MILLISECONDS = 300;
const RETRY_MILLISECONDS = 2000;
const main = document.querySelector("main");

// A post that changes something is answered with an address to go to. Any other answer (a prediction, a
// fault, one more row) replaces the page in place. So the history never holds a post that Back would repeat.
async function send(form, body) {
  form.ariaBusy = "true";
  try {
    const address = form.getAttribute("action");
    const response = await fetch(address, { method: "POST", body, headers: { "X-In-Place": "true" } });
    if (response.status === 204) return goTo(response.headers.get("Location"));
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (page.querySelector("main[data-interruption]")) {
      warn(form, ...page.querySelector(".problem").childNodes);
    } else {
      const content = page.querySelector("main").innerHTML;
      replaceContent(content, body.has("_redraw"));
      history.replaceState({ content, address: location.href }, "");
    }
  } catch (error) {
    if (error.name !== "AbortError") warn(form, "No answer came: it was stopped, or the server can't be reached. Check whether it was done before you send it again.");
  } finally {
    form.ariaBusy = null;
  }
}

function goTo(address) {
  history.replaceState(null, "");
  const isThisPage = new URL(address, location).href.split("#")[0] === location.href.split("#")[0];
  location.assign(address);
  if (isThisPage && address.includes("#")) location.reload();
}

function replaceContent(content, keepsFocus) {
  const focusedId = document.activeElement.id;
  const files = main.querySelectorAll("input[type=file]");
  const opened = [...main.querySelectorAll("details[open] > summary")].map((each) => each.textContent);
  main.innerHTML = content;
  for (const { id, files: chosen } of files) Object.assign(document.getElementById(id) ?? {}, { files: chosen });
  for (const each of main.querySelectorAll("summary")) each.parentElement.open ||= opened.includes(each.textContent);
  const wanted = keepsFocus ? document.getElementById(focusedId) : main.querySelector("[autofocus]");
  (wanted?.matches(".row") ? wanted.querySelector("select, textarea, input:not([type=hidden])") : wanted)?.focus();
  if (wanted?.id === "answer") wanted.scrollIntoView();
}

function warn(form, ...message) {
  document.querySelector("#warning")?.remove();
  const warning = Object.assign(document.createElement("div"), { id: "warning", className: "problem", role: "alert", tabIndex: -1 });
  warning.append(...message);
  form.after(warning);
  warning.focus();
}

function bodyOf(form, submitter) {
  const fields = new FormData(form, submitter);
  if (form.enctype !== "multipart/form-data") return new URLSearchParams(fields);
  // A form that is only drawn again keeps its file here, and need not upload it.
  if (!submitter || submitter.formNoValidate) form.querySelectorAll("[type=file]").forEach((each) => fields.delete(each.name));
  return fields;
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  // A second click would upload or train twice.
  if (!form.ariaBusy) send(form, bodyOf(form, event.submitter ?? form.querySelector("button")));
});

addEventListener("change", ({ target }) => {
  if (!("redraw" in target.dataset)) return;
  const body = bodyOf(target.form);
  body.set("_redraw", "");
  send(target.form, body);
});

async function follow(panel) {
  const response = await fetch(panel.dataset.job, { redirect: "manual" }).catch(() => null);
  const isUnreachable = !response || response.status >= 500 || response.status === 429;
  panel.classList.toggle("unreachable", isUnreachable);
  if (isUnreachable) return setTimeout(follow, RETRY_MILLISECONDS, panel);
  const job = response.ok ? await response.json() : {};
  if (job.status !== "queued" && job.status !== "running") return location.reload();
  const label = panel.querySelector("label");
  const stage = job.stage ? job.stage[0].toUpperCase() + job.stage.slice(1) : label.textContent;
  if (label.textContent !== stage) label.textContent = stage;
  panel.querySelector("progress").value = job.progress;
  setTimeout(follow, POLL_MILLISECONDS, panel);
}

const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
if (cameBack && history.state?.address === location.href) replaceContent(history.state.content);
else if (history.state) history.replaceState(null, "");
document.querySelectorAll("[data-job]").forEach(follow);
