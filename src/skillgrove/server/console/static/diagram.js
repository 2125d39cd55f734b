// Zooming and dragging a tree's diagram, finding a node in it, and picking out one node's edges.
"use strict";

const SMALLEST_AT_FIRST = 0.72;
let scale;
let scrolled = [0, 0];

const canvas = () => document.getElementById("canvas");
const picture = () => canvas().firstElementChild;
const fitting = () => Math.min(canvas().clientWidth / picture().viewBox.baseVal.width, 1);

function zoom(next) {
  const view = canvas();
  const [across, down] = [view.clientWidth / 2, view.clientHeight / 2];
  const [x, y] = [(view.scrollLeft + across) / view.scrollWidth, view.scrollTop && (view.scrollTop + down) / view.scrollHeight];
  scale = Math.min(Math.max(next, 0.05), 2.5);
  picture().style.width = `${Math.floor(picture().viewBox.baseVal.width * scale)}px`;
  view.scrollTo(x * view.scrollWidth - across, y * view.scrollHeight - down);
}

function reveal(node, isCentred = false) {
  const [box, view] = [node.getBoundingClientRect(), canvas().getBoundingClientRect()];
  if (isCentred || box.left < view.left || box.right > view.right) canvas().scrollLeft += box.left - view.left - (view.width - box.width) / 2;
  if (box.top < view.top || box.bottom > view.bottom) canvas().scrollTop += box.top - view.top - view.height / 3;
}

function choose(name) {
  if (canvas()?.querySelector(".chosen")?.dataset.node === name) return;
  for (const part of canvas()?.querySelectorAll("[data-from], [data-node]") ?? []) {
    const {from, to, node} = part.dataset;
    part.classList.toggle(node ? "chosen" : "near", Boolean(name) && [from, to, node].includes(name));
  }
}

function settle() {
  if (!canvas()) return;
  const isFirst = scale === undefined;
  zoom(scale ?? Math.max(fitting(), SMALLEST_AT_FIRST));
  canvas().scrollTo(...scrolled);
  canvas().addEventListener("scroll", ({target}) => (scrolled = [target.scrollLeft, target.scrollTop]));
  reveal(canvas().querySelector(".node.ready") ?? canvas().querySelector(".node:not(.context)"), isFirst);
}

document.addEventListener("click", ({target}) => {
  const step = target.dataset.zoom;
  if (step) zoom(step === "fit" ? fitting() : scale * step);
});

document.addEventListener("input", ({target}) => {
  if (!target.matches("[data-find]")) return;
  const text = target.value.trim().toLowerCase();
  const nodes = text ? [...canvas().querySelectorAll(".node")] : [];
  const found = nodes.find((node) => node.dataset.node.toLowerCase() === text)
    ?? nodes.find((node) => node.querySelector("title").textContent.toLowerCase().includes(text));
  choose(found?.dataset.node);
  if (found) reveal(found);
  if (text) announce(found ? `${found.dataset.node}. Enter opens it.` : "No node matches.");
});

document.addEventListener("keydown", ({key, target}) => {
  const found = key === "Enter" && target.matches("[data-find]") && canvas().querySelector(".chosen");
  if (found) location.assign(found.getAttribute("href"));
});

for (const type of ["pointerover", "focusin"]) {
  document.addEventListener(type, ({target}) => {
    const name = target.closest("[data-node]")?.dataset.node;
    if (name || !document.querySelector("[data-find]")?.value) choose(name);
  });
}

// A mouse drags the picture, as a finger does.
document.addEventListener("pointerdown", ({target, pointerType, pointerId}) => {
  if (pointerType === "mouse" && target.closest("#canvas > svg") && !target.closest("a")) picture().setPointerCapture(pointerId);
});
document.addEventListener("pointermove", ({pointerId, pointerType, movementX, movementY}) => {
  if (pointerType === "mouse" && canvas() && picture().hasPointerCapture(pointerId)) canvas().scrollBy(-movementX, -movementY);
});

document.addEventListener("swapped", settle);
settle();
