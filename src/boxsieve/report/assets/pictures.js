const SVG = "http://www.w3.org/2000/svg";
const EDGE_REACH = 6; // screen pixels outside a box from which it can still be pointed at
const MAX_ZOOM = 32;

function addShape(parent, name, attributes) {
  const shape = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
  return parent.appendChild(shape);
}

function drawPanel(figure, picture, marks) {
  const svg = figure.querySelector("svg");
  const [x, y, width, height] = picture.view;
  svg.style.aspectRatio = width / height;
  if (picture.image) {
    addShape(svg, "image", { href: picture.image, x, y, width, height, preserveAspectRatio: "none" });
  }
  const paths = marks.map(({ outline, kind }) =>
    addShape(svg, "path", { d: picture.outlines[outline], class: kind }),
  );
  for (const kinds of [["gone"], ["hit"], ["false", "missed"]]) {
    svg.append(...paths.filter((_, index) => kinds.includes(marks[index].kind)));
  }
  const corners = marks.map(({ outline }) => cornersOf(picture.outlines[outline]));
  return { svg, marks, paths, corners, why: figure.querySelector(".why") };
}

// Of a box, upright or rotated. A mask's outline is made of steps instead.
function cornersOf(outline) {
  if (!outline || outline.includes("h")) return null;
  const numbers = outline.slice(1, -1).split(" ").map(Number);
  return [0, 2, 4, 6].map((at) => numbers.slice(at, at + 2));
}

function shownIn({ marks }) {
  const all = document.getElementById("all-candidates").checked;
  const isShown = ({ kind }) => kind !== "found" && (all || kind !== "other");
  return [...marks.keys()].filter((index) => isShown(marks[index]));
}

function inPicture(svg, { clientX, clientY }) {
  return new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());
}

// How far a point lies inside a box's nearest edge; below 0 outside it.
function depthIn(corners, { x, y }) {
  const depths = corners.map(([x1, y1], at) => {
    const [x2, y2] = corners[(at + 1) % 4];
    return ((x2 - x1) * (y - y1) - (y2 - y1) * (x - x1)) / Math.hypot(x2 - x1, y2 - y1);
  });
  return Math.min(...depths);
}

// Shapes lie on top of each other, so the pointer picks the box whose edge is nearest, or the
// smallest mask.
function markUnder(panel, event) {
  const point = inPicture(panel.svg, event);
  const reach = EDGE_REACH / panel.svg.getScreenCTM().a;
  let nearest = -1;
  let least = Infinity;
  for (const index of shownIn(panel)) {
    const [corners, path] = [panel.corners[index], panel.paths[index]];
    let depth = -Infinity;
    if (corners) depth = depthIn(corners, point);
    else if (path.isPointInFill(point)) depth = path.getBBox().width * path.getBBox().height;
    if (depth > -reach && Math.abs(depth) < least) [nearest, least] = [index, Math.abs(depth)];
  }
  return nearest;
}

// A mark has the same index in every panel, so each tells its own story of the same box.
function addPointing(article, panels) {
  let current = -1;

  function pointAt(index) {
    if (index === current) return;
    current = index;
    article.classList.toggle("pointing", index >= 0);
    for (const { marks, paths, why } of panels) {
      paths.forEach((path, position) => {
        path.classList.toggle("pointed", position === index);
        path.classList.toggle("cause", position === marks[index]?.cause);
      });
      why.textContent = marks[index]?.why ?? "";
    }
  }

  for (const panel of panels) {
    const follow = (event) => pointAt(markUnder(panel, event));
    panel.svg.addEventListener("pointermove", (event) => event.buttons || follow(event));
    panel.svg.addEventListener("pointerdown", follow);
    panel.svg.addEventListener("pointerleave", (event) => {
      if (event.pointerType === "mouse") pointAt(-1);
    });
    panel.svg.addEventListener("blur", () => pointAt(-1));
    panel.svg.addEventListener("keydown", (event) => {
      const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const shown = shownIn(panel);
      const position = shown.indexOf(current);
      pointAt(shown.at(position < 0 ? 0 : (position + step) % shown.length) ?? -1);
    });
  }
}

// All panels of a picture show the same part of it.
function addZoom(article, svgs, [left, top, width, height]) {
  let [x, y, zoom] = [left, top, 1];
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const middle = () => ({ x: x + width / zoom / 2, y: y + height / zoom / 2 });

  // The point of the picture at `from` goes to where `to` is now shown.
  function move(factor, from = middle(), to = from) {
    const next = clamp(zoom * factor, 1, MAX_ZOOM);
    x = clamp(from.x - ((to.x - x) * zoom) / next, left, left + width - width / next);
    y = clamp(from.y - ((to.y - y) * zoom) / next, top, top + height - height / next);
    zoom = next;
    for (const svg of svgs) svg.setAttribute("viewBox", `${x} ${y} ${width / zoom} ${height / zoom}`);
    article.classList.toggle("zoomed", zoom > 1);
  }

  for (const button of article.querySelectorAll("[data-zoom]")) {
    button.addEventListener("click", () => move(Number(button.dataset.zoom)));
  }
  for (const svg of svgs) {
    const pressed = new Map();
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY) || 1;
    svg.addEventListener("pointerdown", (event) => {
      pressed.set(event.pointerId, event);
      svg.setPointerCapture(event.pointerId);
    });
    svg.addEventListener("lostpointercapture", (event) => pressed.delete(event.pointerId));
    svg.addEventListener("pointermove", (event) => {
      const last = pressed.get(event.pointerId);
      if (!last) return;
      const other = [...pressed.values()].find((each) => each !== last);
      const pinch = other ? apart(event, other) / apart(last, other) : 1;
      move(pinch, inPicture(svg, last), inPicture(svg, event));
      pressed.set(event.pointerId, event);
    });
    svg.addEventListener("dblclick", (event) => move(event.shiftKey ? 0.5 : 2, inPicture(svg, event)));
    svg.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // the wheel alone scrolls the page
      event.preventDefault();
      move(2 ** clamp(-event.deltaY / 60, -0.5, 0.5), inPicture(svg, event));
    }, { passive: false });
    svg.addEventListener("keydown", (event) => {
      const factor = { "+": 2, "=": 2, "-": 0.5, 0: 0 }[event.key];
      if (factor !== undefined && !event.ctrlKey && !event.metaKey) move(factor);
    });
  }
  move(1);
}

document.querySelectorAll("article").forEach((article, position) => {
  const picture = report.pictures[position];
  const panels = [...article.querySelectorAll("figure")].map((figure, side) =>
    drawPanel(figure, picture, picture.panels[side]),
  );
  addPointing(article, panels);
  addZoom(article, panels.map(({ svg }) => svg), picture.view);
});
document.getElementById("all-candidates").addEventListener("change", ({ target }) => {
  document.getElementById("pictures").classList.toggle("all", target.checked);
});
