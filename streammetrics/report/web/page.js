// Draws a page whenever the reader, the window or the printer changes something.

import { drawCharts } from "chart";
import { h, patch } from "dom";
import { change, LINKED, linkTo, onChange, view } from "state";
import { panel } from "threshold";

/** The sections, with the threshold panel beside them. */
export function desk(...sections) {
  const aside = panel();
  return h("div.desk", { class: !aside && "alone" }, aside, h("div.sections", null, sections));
}

function fromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(LINKED.map((key) => [key, given.get(key)]));
}

function keepInAddress() {
  const hash = linkTo(view);
  // A page in a notebook's frame has no address of its own.
  if (
    hash !== (location.hash || "#") &&
    location.protocol !== "about:" &&
    location.protocol !== "data:"
  ) {
    history.replaceState(null, "", hash);
  }
}

function printing(now) {
  document.documentElement.classList.toggle("printing", now);
  change({ printing: now });
  drawCharts();
}

export function start(describe) {
  const root = document.getElementById("page");
  onChange(() => {
    patch(root, describe());
    keepInAddress();
  });
  change({ width: root.clientWidth, ...fromAddress() });
  addEventListener("hashchange", () => change(fromAddress()));
  addEventListener("beforeprint", () => printing(true));
  addEventListener("afterprint", () => printing(false));
  matchMedia("(prefers-color-scheme: dark)").onchange = () => view.printing || change();
  new ResizeObserver(() => {
    if (view.width === root.clientWidth || view.printing) return;
    requestAnimationFrame(() => change({ width: root.clientWidth }));
  }).observe(root);
}
