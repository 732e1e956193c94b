// Every page works without this. It sends forms without leaving the page, and moves progress bars.

const POLL_MILLISECONDS = 300;
const RETRY_MILLISECONDS = 2000;
const NO_ANSWER = "No answer came: it was stopped, or the server can't be reached. Check whether it was done before you send it again.";
const main = document.querySelector("main");

let pending = null; // the request that is under way
let accepted = null; // the form whose next page is loading

// A post that changes something is answered with an address to go to. Any other answer (a prediction, a
// fault, one more row) replaces the page in place. So the history never holds a post that Back would repeat.
async function send(form, button, typed = textOf(form)) {
  // A second click would upload or train twice. A request that only draws the form again can be dropped.
  if (pending && !pending.onlyDraws) return;
  if (accepted?.form === form && accepted.typed === typed) return goTo(accepted.address);
  pending?.abort();
  const before = textOf(form);
  const request = (pending = Object.assign(new AbortController(), { onlyDraws: !button || button.formNoValidate }));
  form.ariaBusy = request.onlyDraws ? null : "true";
  try {
    const body = button ? bodyOf(form, button) : new URLSearchParams(`${typed}&_redraw`);
    const options = { method: "POST", body, headers: { "X-In-Place": "true" }, signal: request.signal };
    const response = await fetch(form.getAttribute("action"), options);
    if (response.status === 204) {
      accepted = { form, typed, address: response.headers.get("Location") };
      remember("kept" in form.dataset && { typed });
      return goTo(accepted.address);
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (page.querySelector("main[data-interruption]")) return warn(form, ...page.querySelector(".problem").childNodes);
    // This answer would wipe out what has been typed while it was on its way.
    if (request.onlyDraws && textOf(form) !== before) return void send(form, button);
    const content = page.querySelector("main").innerHTML;
    replaceContent(content, !button);
    remember({ content });
  } catch {
    if (pending === request) warn(form, NO_ANSWER);
  } finally {
    if (pending === request) pending = form.ariaBusy = null;
  }
}

function textOf(form) {
  return new URLSearchParams([...new FormData(form)].map(([name, value]) => [name, value.name ?? value])).toString();
}

function bodyOf(form, button) {
  const fields = new FormData(form, button);
  // A form that is only drawn again keeps its file here, and need not upload it.
  return form.enctype === "multipart/form-data" && !button.formNoValidate ? fields : new URLSearchParams(fields);
}

function goTo(address) {
  const isThisPage = new URL(address, location).href.split("#")[0] === location.href.split("#")[0];
  location.assign(address);
  if (isThisPage && address.includes("#")) location.reload();
}

// What Back shows again is tied to the session, so that whoever signs in next can't see it.
function remember(state) {
  history.replaceState(state ? { ...state, address: location.href, session: document.body.dataset.session } : null, "");
}

function restore({ content, typed, address, session }) {
  const cameBack = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (!cameBack || address !== location.href || session !== document.body.dataset.session) return remember(null);
  const form = main.querySelector("form[data-kept]");
  if (content) replaceContent(content);
  else if (form) send(form, null, typed);
}

function replaceContent(content, keepsFocus) {
  const { id: focusedId, selectionStart, selectionEnd } = document.activeElement;
  const files = main.querySelectorAll("input[type=file]");
  const opened = [...main.querySelectorAll("details[open] > summary")].map((each) => each.textContent);
  const place = [...main.querySelectorAll("summary, button")].indexOf(document.activeElement);
  main.innerHTML = content;
  for (const { id, files: chosen } of files) Object.assign(document.getElementById(id) ?? {}, { files: chosen });
  for (const each of main.querySelectorAll("summary")) each.parentElement.open ||= opened.includes(each.textContent);
  if (keepsFocus) {
    const focused = document.getElementById(focusedId) ?? main.querySelectorAll("summary, button")[place];
    focused?.focus();
    if (selectionStart != null) focused?.setSelectionRange(selectionStart, selectionEnd);
    return;
  }
  const wanted = main.querySelector("[autofocus]");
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

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" || "plain" in form.dataset) return;
  event.preventDefault();
  send(form, event.submitter ?? form.querySelector("button"));
});
addEventListener("change", ({ target }) => "redraw" in target.dataset && send(target.form, null));
addEventListener("click", ({ target }) => target.matches("[data-stop]") && pending?.abort());
addEventListener("pagehide", () => (accepted = null));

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

if (history.state) restore(history.state);
document.querySelectorAll("[data-job]").forEach(follow);
