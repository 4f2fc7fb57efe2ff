// Shows the steps that steps.py worked out. Text goes in through textContent only, so labels stay text.
const byId = (id) => document.getElementById(id);
const { boxes, passes } = JSON.parse(byId("data").textContent);
const arrows = [...svg.querySelectorAll(".edge")];
const [sums, details] = [byId("sums"), byId("details")];
let pass = "backward";
let at = 0;
const current = () => boxes[passes[pass][at].boxes[0]].node;

function add(parent, name, attributes) {
  const element = parent.appendChild(document.createElementNS(svg.namespaceURI, name));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

function explain(box) {
  Object.assign(details, { hidden: false, textContent: box.details });
  const { left, top, bottom } = box.node.getBoundingClientRect();
  const fitsBelow = bottom + details.offsetHeight < main.getBoundingClientRect().bottom;
  details.style.left = `${clamp(left, 0, innerWidth - details.offsetWidth)}px`;
  details.style.top = `${Math.max(0, fitsBelow ? bottom + 4 : top - 4 - details.offsetHeight)}px`;
}

svg.querySelectorAll("title").forEach((title) => title.remove());
boxes.forEach((box, number) => {
  const node = (box.node = byId(`box${number}`));
  box.cells = [...node.querySelectorAll("a")].map((cell, k) => {
    cell.removeAttribute("xlink:title");
    if (k) cell.classList.add("gradient");
    const text = cell.querySelector("text");
    return { text, shade: cell.querySelector("polygon"), final: text.textContent.trim() };
  });
  const { x, y, width, height } = node.getBBox();
  add(node, "rect", { class: "ring", x: x - 3, y: y - 3, width: width + 6, height: height + 6, rx: 7 });
  if (box.numbered) add(node, "text", { class: "badge", x: x - 5, y: y + 10 }).textContent = `#${number + 1}`;
  node.setAttribute("tabindex", 0);
  node.setAttribute("aria-label", box.details);
  node.onpointerenter = node.onclick = () => explain(box);
  node.onpointerleave = ({ pointerType }) => (details.hidden ||= pointerType === "mouse");
  node.onblur = () => (details.hidden = true);
  node.onfocus = () => {
    if (node.matches(":focus-visible")) jump(framing(node, []));
    explain(box);
  };
});
main.addEventListener("pointerdown", () => (details.hidden = true));

// Touches only what differs, since each change makes the browser lay the picture out again.
function set(element, name, value) {
  if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

// The look of each box and arrow after some steps. It replays from the start, so going back needs no undo.
function after(steps) {
  const looks = boxes.map(({ cells }) => ({
    state: cells.length > 1 || pass === "forward" ? "waiting" : "",
    cells: cells.map(({ final }, k) => ({ text: pass === "forward" ? "" : k ? "0" : final, exact: "0" })),
  }));
  const edges = {};
  for (const step of steps) {
    const isLast = step === steps.at(-1);
    for (const write of step.writes) {
      looks[write.box].cells[write.cell] = write;
      looks[write.box].state = isLast && pass === "backward" ? "receiving" : "";
    }
    for (const arrow of step.arrows) edges[`arrow${arrow}`] = isLast ? "current" : "";
  }
  steps.at(-1).boxes.forEach((box, k) => (looks[box].state = k ? "involved" : "current"));
  return { looks, edges };
}

function paint({ looks, edges }) {
  looks.forEach(({ state, cells }, number) => {
    const box = boxes[number];
    set(box.node, "class", `node ${state}`);
    set(box.node, "data-grad", cells[1]?.exact ?? "");
    cells.forEach(({ text, colour = "#ffffff" }, k) => {
      if (box.cells[k].text.textContent !== ` ${text}`) box.cells[k].text.textContent = ` ${text}`;
      set(box.cells[k].shade, "fill", colour);
    });
  });
  for (const arrow of arrows) set(arrow, "class", `edge ${edges[arrow.id] ?? "waiting"}`);
}

function tabulate({ rule, rows, rest }) {
  [byId("rule").textContent, byId("rest").textContent] = [rule, rest];
  byId("sends").replaceChildren();
  rows.forEach(({ name, formula, result, upstream, whose, slope = "", why, added, before, after }, k) => {
    const row = byId("sends").insertRow();
    const texts = formula ? [name, "=", formula, "=", result]
                          : [name, "+=", upstream, slope && "×", slope, "=", added, before, "→", after];
    for (const text of texts) row.insertCell().textContent = text;
    if (whose) row.cells[2].dataset.note = whose;
    if (why) row.cells[formula ? 2 : 4].dataset.note = why;
    row.classList.toggle("again", name === rows[k - 1]?.name);
  });
  sums.scrollTop = 0;
  countHiddenRows();
}

function countHiddenRows() {
  const edge = sums.getBoundingClientRect().bottom + 2;
  const count = [...byId("sends").rows].filter((row) => row.getBoundingClientRect().bottom > edge).length;
  Object.assign(byId("more"), { hidden: !count, textContent: `${count} more ↓` });
}

function show(step, move = glide) {
  const steps = passes[pass];
  at = clamp(step, 0, steps.length - 1);
  set(document.body, "class", pass);
  paint(after(steps.slice(0, at + 1)));
  byId("count").textContent = `${at} / ${steps.length - 1}`;
  byId("says").textContent = steps[at].says;
  byId("back").disabled = at === 0;
  byId("next").disabled = at === steps.length - 1;
  Object.assign(byId("slider"), { max: steps.length - 1, value: at });
  for (const name in passes) byId(name).setAttribute("aria-pressed", name === pass);
  details.hidden = true;
  tabulate(steps[at]);
  const others = svg.querySelectorAll(".receiving, .involved, .edge.current");
  move(framing(current(), [...others]));
}

function start(name) {
  pass = name;
  show(0);
}

const scroll = (pages) => sums.scrollBy(0, 0.6 * pages * sums.clientHeight);
const buttons = {
  back: () => show(at - 1),
  next: () => show(at + 1),
  forward: () => start("forward"),
  backward: () => start("backward"),
  in: () => zoomOn(current(), 1.25),
  out: () => zoomOn(current(), 0.8),
  fit,
  more: () => scroll(1),
};
const keys = {
  ArrowLeft: buttons.back, PageUp: buttons.back, ArrowRight: buttons.next, PageDown: buttons.next,
  Home: () => show(0), End: () => show(Infinity), ArrowUp: () => scroll(-1), ArrowDown: buttons.more,
  f: buttons.forward, b: buttons.backward, "+": buttons.in, "=": buttons.in, "-": buttons.out, 0: fit,
  Escape: () => (details.hidden = true),
};
const panning = { ArrowLeft: [-80, 0], ArrowRight: [80, 0], ArrowUp: [0, -80], ArrowDown: [0, 80] };

for (const [id, action] of Object.entries(buttons)) byId(id).onclick = action;
byId("slider").oninput = ({ target }) => show(Number(target.value));
sums.onscroll = countHiddenRows;
onkeydown = (event) => {
  const { key, shiftKey, ctrlKey, metaKey, altKey } = event;
  const action = shiftKey && panning[key] ? () => pan(...panning[key]) : (keys[key] ?? keys[key.toLowerCase()]);
  if (!action || ctrlKey || metaKey || altKey) return;
  event.preventDefault();
  action();
};
new ResizeObserver(() => main.clientHeight && show(at, jump)).observe(main);
show(0, jump);
