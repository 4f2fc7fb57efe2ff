// Shows the steps that page.py worked out. Text goes in through textContent only, so labels stay text.
const byId = (id) => document.getElementById(id);
const { boxes, steps } = JSON.parse(byId("data").textContent);
const svg = document.querySelector("svg");
const arrows = [...svg.querySelectorAll(".edge")];
let at = 0;

svg.querySelectorAll("title").forEach((title) => title.remove());
boxes.forEach((box, number) => {
  box.node = byId(`box${number}`);
  const cells = [...box.node.querySelectorAll('a[*|title*="grad"]')];
  cells.forEach((cell) => cell.classList.add("gradient"));
  box.numbers = cells.map((cell) => cell.querySelector("text"));
  box.node.querySelectorAll("a").forEach((cell) => cell.removeAttribute("xlink:title"));
  box.node.onpointermove = (event) => {
    const tip = Object.assign(byId("details"), { hidden: false, textContent: box.details });
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth)}px`;
    tip.style.top = `${event.clientY + 14}px`;
  };
  box.node.onpointerleave = () => (byId("details").hidden = true);
});

function paint(box, state, texts) {
  box.node.setAttribute("class", `node ${state}`);
  texts.forEach((text, k) => (box.numbers[k].textContent = ` ${text}`));
}

// Replays from the start, so that going back needs no undo.
function show(step) {
  at = Math.max(0, Math.min(step, steps.length - 1));
  for (const box of boxes) {
    paint(box, "waiting", box.final.map(() => "0"));
    box.node.dataset.grad = box === boxes[steps[0].box] ? "1" : "0";
  }
  for (const arrow of arrows) arrow.setAttribute("class", "edge waiting");
  steps.slice(0, at + 1).forEach(({ box, sends }, k) => {
    for (const send of sends) {
      paint(boxes[send.box], k === at ? "receiving" : "", [send.now]);
      boxes[send.box].node.dataset.grad = send.exact;
      byId(`arrow${send.arrow}`).setAttribute("class", k === at ? "edge current" : "edge");
    }
    paint(boxes[box], k === at ? "current" : "", boxes[box].final);
  });
  byId("sends").replaceChildren();
  for (const { into, upstream, local, added, now } of steps[at].sends) {
    const row = byId("sends").insertRow();
    for (const text of [into, "+=", upstream, "×", local, "=", added, "→", now]) {
      row.insertCell().textContent = text;
    }
  }
  byId("count").textContent = `${at} / ${steps.length - 1}`;
  byId("says").textContent = steps[at].says;
  byId("back").disabled = at === 0;
  byId("next").disabled = at === steps.length - 1;
}

byId("back").onclick = () => show(at - 1);
byId("next").onclick = () => show(at + 1);
onkeydown = ({ key }) => {
  const step = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: Infinity }[key];
  if (step !== undefined) show(step);
};

// Pan and zoom move the SVG's window onto the fixed layout.
const frame = svg.viewBox.baseVal;
const whole = svg.getAttribute("viewBox");
byId("fit").onclick = () => svg.setAttribute("viewBox", whole);
svg.onpointermove = ({ buttons, movementX, movementY }) => {
  if (!buttons) return;
  const scale = svg.getScreenCTM().a;
  frame.x -= movementX / scale;
  frame.y -= movementY / scale;
};
svg.onwheel = (event) => {
  event.preventDefault();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const factor = Math.exp(event.deltaY / 500);
  frame.x = x + (frame.x - x) * factor;
  frame.y = y + (frame.y - y) * factor;
  frame.width *= factor;
  frame.height *= factor;
};

show(0);
