// Ties the two cutoffs of a new version to the curve of approval rate against bad rate. The typed numbers are
// what is sent. The sliders and the pointer write into them, and the markers follow them.

const NAMES = ["approve_below", "decline_from"];
const main = document.querySelector("main");
let dragged = null;

const points = () => [...main.querySelectorAll(".curve [data-cutoff]")];
const control = (name) => document.getElementById(`policy.${name}`);
const typed = (name) => Number(control(name).value.trim().replace(",", ".") || NaN);
const cutoffOf = (point) => Number(point.dataset.cutoff);
const nearest = (items, distance) => items.reduce((best, each) => (distance(each) < distance(best) ? each : best));
const pointOf = (name) => nearest(points(), (each) => Math.abs(cutoffOf(each) - typed(name)));
const isSet = (name) => typed(name) >= 0 && typed(name) <= 1;

function draw() {
  for (const slider of main.querySelectorAll("[data-cutoff-of]")) {
    const name = slider.dataset.cutoffOf;
    const point = pointOf(name);
    const marker = main.querySelector(`[data-marker=${name}]`);
    marker.setAttribute("visibility", isSet(name) ? "visible" : "hidden");
    marker.setAttribute("transform", `translate(${point.getAttribute("cx")} 0)`);
    marker.querySelector("circle").setAttribute("cy", point.getAttribute("cy"));
    const prefix = cutoffOf(point) === typed(name) ? "" : "Nearest point: ";
    const meaning = point.getAttribute(`data-${name.replace("_", "-")}`);
    slider.value = points().indexOf(point);
    slider.ariaValueText = isSet(name) ? prefix + meaning : "Choose a point on the curve, or type a probability.";
    slider.nextElementSibling.textContent = slider.ariaValueText;
  }
}

// A cutoff that passes the other one takes it along.
function choose(name, point) {
  control(name).value = point.dataset.cutoff;
  if (typed(NAMES[0]) > typed(NAMES[1])) NAMES.forEach((each) => (control(each).value = point.dataset.cutoff));
  draw();
}

function offset(point, event) {
  const box = point.getBoundingClientRect();
  return box.x + box.width / 2 - event.clientX;
}

const pointAt = (event) => nearest(points(), (each) => Math.abs(offset(each, event)));

// The pointer moves a cutoff that is still blank, or else the nearer one.
function nameAt(event) {
  const [first, second] = NAMES.map((name) => offset(pointOf(name), event));
  return NAMES.find((name) => !isSet(name)) ?? NAMES[first + second > 0 ? 0 : 1];
}

const isOnCurve = (event) => event.button === 0 && event.target.closest(".curve svg");

addEventListener("input", ({ target }) => {
  if (target.dataset.cutoffOf) choose(target.dataset.cutoffOf, points()[target.value]);
  else if (target.closest(".cutoff")) draw();
});
// A finger that comes down may be about to scroll, so it chooses only when it is lifted.
addEventListener("pointerdown", (event) => {
  if (isOnCurve(event) && event.pointerType !== "touch") choose((dragged = nameAt(event)), pointAt(event));
});
addEventListener("pointermove", (event) => {
  if (dragged && event.buttons) choose(dragged, pointAt(event));
});
addEventListener("pointerup", (event) => {
  if (isOnCurve(event) && event.pointerType === "touch") choose(nameAt(event), pointAt(event));
  dragged = null;
});

new MutationObserver(draw).observe(main, { childList: true }); // console.js replaces the form in place
draw();
