// The window onto the fixed layout: pan, zoom, pinch, and following the step.
const svg = document.querySelector("main svg");
const main = svg.parentElement;
const whole = (({ width, height }) => ({ x: 0, y: 0, width, height }))(svg.viewBox.baseVal);
const READABLE = 11.1 / 12; // screen pixels to a point. The smallest text has 12 points
const COMFORTABLE = 14 / 12;
let camera = { x: 0, y: 0, scale: 1 }; // the point in the middle of the window
let chosenScale = 0; // by zooming, until Fit
let flight = 0;

const clamp = (x, low, high) => Math.max(low, Math.min(x, high));
const scaleFor = (area) => Math.min(main.clientWidth / area.width, main.clientHeight / area.height);
const centred = (area, scale) => ({ x: area.x + area.width / 2, y: area.y + area.height / 2, scale });

function aim(to) {
  camera = to;
  const [width, height] = [main.clientWidth / to.scale, main.clientHeight / to.scale];
  svg.setAttribute("viewBox", `${to.x - width / 2} ${to.y - height / 2} ${width} ${height}`);
}

function jump(to) {
  cancelAnimationFrame(flight);
  aim(to);
}

function glide(to) {
  const [from, start] = [camera, performance.now()];
  if (matchMedia("(prefers-reduced-motion)").matches) return jump(to);
  cancelAnimationFrame(flight);
  (function frame() {
    const part = 1 - (1 - Math.min(1, (performance.now() - start) / 250)) ** 3;
    const between = (key) => from[key] + (to[key] - from[key]) * part;
    aim({ x: between("x"), y: between("y"), scale: between("scale") });
    if (part < 1) flight = requestAnimationFrame(frame);
  })();
}

// The rectangle round some boxes, with a margin, in the units of the viewBox.
function around(elements) {
  const { e, f } = svg.querySelector(".graph").transform.baseVal.consolidate().matrix;
  const areas = elements.map((element) => element.getBBox());
  const x = Math.min(...areas.map((area) => area.x)) - 8;
  const y = Math.min(...areas.map((area) => area.y)) - 8;
  const width = Math.max(...areas.map((area) => area.x + area.width)) + 8 - x;
  const height = Math.max(...areas.map((area) => area.y + area.height)) + 8 - y;
  return { x: x + e, y: y + f, width, height };
}

// The nearest camera to `to` that has all of an area in view, or else its middle.
function keeping(area, to) {
  const along = (axis, side, pixels) => {
    const spare = Math.max(0, pixels / to.scale - area[side]) / 2;
    const middle = area[axis] + area[side] / 2;
    return clamp(to[axis], middle - spare, middle + spare);
  };
  return { x: along("x", "width", main.clientWidth), y: along("y", "height", main.clientHeight), scale: to.scale };
}

// A camera that shows a box at a readable size, and as much as it can of those that go with it.
function framing(box, others) {
  const [own, all] = [around([box]), around([box, ...others])];
  const wanted = scaleFor(whole) >= READABLE ? Math.min(scaleFor(whole), 2) : Math.min(scaleFor(all), COMFORTABLE);
  const to = centred(all, Math.min(Math.max(chosenScale || wanted, READABLE), scaleFor(own)));
  for (const [axis, side, pixels] of [["x", "width", main.clientWidth], ["y", "height", main.clientHeight]]) {
    const half = pixels / to.scale / 2;
    to[axis] = whole[side] <= 2 * half + 1 ? whole[side] / 2 : clamp(to[axis], half, whole[side] - half);
  }
  return keeping(own, to);
}

function pan(right, down) {
  jump({ x: camera.x + right / camera.scale, y: camera.y + down / camera.scale, scale: camera.scale });
}

// Zooms about a point of the screen: by default, the middle of the window.
function zoom(factor, point) {
  const { left, top, width, height } = main.getBoundingClientRect();
  const [right, down] = point ? [point.x - left - width / 2, point.y - top - height / 2] : [0, 0];
  pan(right, down);
  chosenScale = clamp(camera.scale * factor, Math.min(scaleFor(whole) / 2, 0.5), 8);
  camera = { ...camera, scale: chosenScale };
  pan(-right, -down);
}

function zoomOn(box, factor) {
  zoom(factor);
  jump(keeping(around([box]), camera));
}

function fit() {
  chosenScale = 0;
  jump(centred(whole, Math.min(scaleFor(whole), 2)));
}

const pointers = new Map();
main.onpointerdown = ({ pointerId, clientX: x, clientY: y }) => pointers.set(pointerId, { x, y });
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, (event) => pointers.delete(event.pointerId));
addEventListener("pointermove", ({ pointerId, clientX: x, clientY: y }) => {
  const last = pointers.get(pointerId);
  if (!last) return;
  const other = [...pointers.values()].find((point) => point !== last);
  const distance = (point) => Math.hypot(point.x - other.x, point.y - other.y) || 1;
  pointers.set(pointerId, { x, y });
  pan((last.x - x) / pointers.size, (last.y - y) / pointers.size);
  if (other) zoom(distance({ x, y }) / distance(last), { x: (x + other.x) / 2, y: (y + other.y) / 2 });
});
main.onwheel = (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 500), { x: event.clientX, y: event.clientY });
};
