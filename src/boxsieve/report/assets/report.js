"use strict";

const report = JSON.parse(document.getElementById("data").textContent);
const SVG = "http://www.w3.org/2000/svg";
const EDGE_REACH = 6; // screen pixels outside a box from which it can still be pointed at

// A chart in a closed <details> has no size yet, so it waits until that opens.
async function drawCharts() {
  for (const holder of document.querySelectorAll(".chart:empty")) {
    await new Promise((resume) => setTimeout(resume)); // lets the page paint and scroll meanwhile
    if (holder.firstChild || holder.closest("details:not([open])")) continue;
    const { data, layout } = report.charts[holder.dataset.chart];
    await Plotly.newPlot(holder, data, layout, { displayModeBar: false, responsive: true });
  }
}

function addShape(parent, name, attributes) {
  const shape = document.createElementNS(SVG, name);
  for (const [key, value] of Object.entries(attributes)) shape.setAttribute(key, value);
  return parent.appendChild(shape);
}

function drawPanel(figure, picture, marks) {
  const svg = figure.querySelector("svg");
  const [x, y, width, height] = picture.view;
  svg.setAttribute("viewBox", picture.view.join(" "));
  if (picture.image) {
    addShape(svg, "image", { href: picture.image, x, y, width, height, preserveAspectRatio: "none" });
  }
  const rects = marks.map(({ box: [x1, y1, x2, y2], kind }) =>
    addShape(svg, "rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1, class: kind }),
  );
  for (const kinds of [["gone"], ["hit"], ["false", "missed"]]) {
    svg.append(...rects.filter((_, index) => kinds.includes(marks[index].kind)));
  }
  return { svg, marks, rects, why: figure.querySelector(".why") };
}

function shownIn({ marks }) {
  const all = document.getElementById("all-candidates").checked;
  const isShown = ({ kind }) => kind !== "found" && (all || kind !== "other");
  return [...marks.keys()].filter((index) => isShown(marks[index]));
}

// Boxes lie on top of each other, so the pointer picks the one whose edge is nearest.
function markUnder(panel, event) {
  const toPicture = panel.svg.getScreenCTM().inverse();
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(toPicture);
  let nearest = -1;
  let least = Infinity;
  for (const index of shownIn(panel)) {
    const [x1, y1, x2, y2] = panel.marks[index].box;
    const depth = Math.min(x - x1, x2 - x, y - y1, y2 - y);
    if (depth > -EDGE_REACH * toPicture.a && Math.abs(depth) < least) {
      [nearest, least] = [index, Math.abs(depth)];
    }
  }
  return nearest;
}

function showPicture(article, picture) {
  const panels = [...article.querySelectorAll("figure")].map((figure, side) =>
    drawPanel(figure, picture, picture.panels[side]),
  );
  let current = -1;

  // A mark has the same index in every panel, so each tells its own story of the same box.
  function pointAt(index) {
    if (index === current) return;
    current = index;
    article.classList.toggle("pointing", index >= 0);
    for (const { marks, rects, why } of panels) {
      rects.forEach((rect, position) => {
        rect.classList.toggle("pointed", position === index);
        rect.classList.toggle("cause", position === marks[index]?.cause);
      });
      why.textContent = marks[index]?.why ?? "";
    }
  }

  for (const panel of panels) {
    const follow = (event) => pointAt(markUnder(panel, event));
    panel.svg.addEventListener("pointermove", follow);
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

document.querySelectorAll("article").forEach((article, position) => {
  showPicture(article, report.pictures[position]);
});
document.getElementById("all-candidates").addEventListener("change", ({ target }) => {
  document.getElementById("pictures").classList.toggle("all", target.checked);
});
for (const details of document.querySelectorAll("details")) {
  details.addEventListener("toggle", drawCharts);
}
for (const button of document.querySelectorAll(".code button")) {
  button.addEventListener("click", async () => {
    const code = button.previousElementSibling;
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected"; // browsers keep the clipboard from pages on plain HTTP
    }
  });
}
drawCharts().then(() => document.body.classList.add("ready"));
