// One Plotly chart. It is drawn only while in view, and keeps its zoom when it is drawn again.

import { h } from "dom";
import { forward, position, ticks } from "scales";
import { view } from "state";
import { hideTip, showTip } from "tooltip";

const CONFIG = {
  displaylogo: false,
  doubleClick: "reset",
  showTips: false,
  showAxisRangeEntryBoxes: false,
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
};
const FRAME = 10; // Milliseconds.
const PRINTED_WIDTH = { half: 325, wide: 670 };
const touch = matchMedia("(pointer: coarse)");
const charts = new Set();
let waiting = false;
let dragging = false;

export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(name).trim();

/** Plotly reads tags and entities in the text of ticks. */
export const literal = (text) => text.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

const linkedCharts = () => [...charts].filter((node) => node.linked);

function axisOf(axis, zoomed, pixels) {
  const range = axis.range?.map(forward(axis.scale));
  const most = Math.max(3, Math.floor(pixels / 70));
  return {
    type: axis.scale === "date" ? "date" : "linear",
    title: { text: axis.title ?? "", standoff: 8, font: { size: 12 } },
    gridcolor: colour("--grid"),
    linecolor: colour("--line"),
    showline: true,
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    range: zoomed ?? range,
    ...ticks(axis.scale, zoomed ?? range ?? [], most),
    ...axis.plotly,
  };
}

function draw(node) {
  const width = view.printing ? PRINTED_WIDTH[node.size] : node.clientWidth;
  const { x, y, traces, shapes = [], height = 280, about, left = 54, linked } = node.build(width);
  const shared = linked && linkedCharts()[0]?.zoom.xaxis;
  const subject = JSON.stringify([about, x.scale, y.scale]);
  if (node.subject !== subject) [node.subject, node.zoom] = [subject, { xaxis: shared }];
  const across = position(x);
  Object.assign(node, { traces, linked, stale: false });
  const plotted = traces.map(({ tip, pick, ...trace }) => ({
    ...trace,
    x: trace.x.map(position(x, trace.meta === "mark")),
    y: trace.y.map(position(y, trace.meta === "mark")),
    hoverinfo: tip ? "none" : "skip",
  }));
  Plotly.react(
    node,
    plotted,
    {
      width,
      height: view.printing && node.size === "half" ? 235 : height,
      margin: { l: left, r: 14, t: 12, b: x.title ? 44 : 36 },
      font: { family: colour("--font"), size: 11.5, color: colour("--quiet") },
      paper_bgcolor: "transparent",
      plot_bgcolor: "transparent",
      modebar: {
        bgcolor: "transparent",
        color: colour("--quiet"),
        activecolor: colour("--ink"),
      },
      showlegend: false,
      hovermode: "closest",
      hoverdistance: 60,
      // On a touch screen a drag scrolls the page, until the reader picks the zoom tool.
      dragmode: node.tool ?? (touch.matches ? false : "zoom"),
      xaxis: axisOf(x, node.zoom.xaxis, width),
      yaxis: axisOf(y, node.zoom.yaxis, height * 1.3),
      shapes: shapes
        .filter(({ at }) => Number.isFinite(across(at)))
        .map(({ at, ...shape }) => ({
          type: "line",
          x0: across(at),
          x1: across(at),
          yref: "paper",
          y0: 0,
          y1: 1,
          ...shape,
        })),
    },
    CONFIG,
  );
  if (!node.listening) listen(node);
}

function listen(node) {
  node.listening = true;
  const hit = ({ points: [point] }) => [node.traces[point.curveNumber], point.pointIndex];
  node.on("plotly_hover", (hover) => {
    const [trace, index] = hit(hover);
    showTip(trace.tip(index), hover.event);
  });
  node.on("plotly_unhover", hideTip);
  node.on("plotly_click", (click) => {
    const [trace, index] = hit(click);
    const tip = trace.tip(index);
    trace.pick?.(index);
    // A finger cannot hover, so its tap leaves the tooltip up.
    if (node.press.pointerType === "touch") setTimeout(showTip, 0, tip, node.press);
  });
  node.on("plotly_relayout", (changes) => {
    node.tool = changes.dragmode ?? node.tool;
    const axes = ["xaxis", "yaxis"];
    const moved = (axis) => Object.keys(changes).some((key) => key.startsWith(axis));
    // Plotly's own reset goes to the first range that it drew, which the data may have outgrown.
    const reset = Object.keys(changes).some((key) => /(range|showspikes)$/.test(key));
    for (const axis of axes.filter(moved)) node.zoom[axis] = [...node.layout[axis].range];
    if (reset) node.zoom = {};
    if (!axes.some(moved)) return;
    for (const other of node.linked ? linkedCharts() : [node]) {
      other.zoom.xaxis = node.zoom.xaxis;
      refresh(other);
    }
  });
  node.addEventListener("pointerdown", (press) => ([node.press, dragging] = [press, true]));
}

/** Draw the charts that are out of date: all for print, and else those in view. They take turns
 * over several frames, the longest waiting first, so that the slider keeps up with the hand. */
export function drawCharts() {
  const start = performance.now();
  waiting = false;
  for (const node of [...charts]) {
    if (!node.isConnected) {
      charts.delete(node);
      watcher.unobserve(node);
      Plotly.purge(node);
    } else if (node.stale && (view.printing || (node.inView && !dragging))) {
      if (!view.printing && performance.now() - start > FRAME) return drawSoon();
      draw(node);
      node.ariaBusy = "false";
      charts.delete(node);
      charts.add(node);
    }
  }
}

function drawSoon() {
  if (!waiting) requestAnimationFrame(drawCharts);
  waiting = true;
}

function refresh(node) {
  node.stale = true;
  node.ariaBusy = "true";
  drawSoon();
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) target.inView = isIntersecting;
    drawSoon();
  },
  { rootMargin: "150px" },
);

for (const event of ["pointerup", "pointercancel"]) {
  addEventListener(event, () => {
    dragging = false;
    drawSoon();
  });
}

/**
 * `build(width)` gives { x, y, traces }, and may give `shapes` and `height`. A change of its
 * `about` resets the zoom, and charts that are `linked` zoom together along x.
 * A trace's `tip(i)` is [heading, [name, value], ...], and its `pick(i)` takes a click.
 */
export function chart(id, { title, legend, note, size = "half" }, build) {
  const fill = (node) => {
    Object.assign(node, { build, size });
    if (!charts.has(node)) watcher.observe(node);
    charts.add(node);
    refresh(node);
  };
  return h(
    `figure.card.${size}`,
    { id },
    h("figcaption", null, h("h3", null, title), h("div.legend", null, legend)),
    h("div.plot", { fill, role: "group", "aria-label": `Chart: ${title}` }),
    note && h("p.quiet", null, note),
  );
}

export const swatch = (name, text, style = "") =>
  h("span.key", null, h(`span.swatch.${style}`, { style: `--colour: var(${name})` }), text);

export const line = (name, more) => ({
  mode: "lines",
  line: { color: colour(name), width: 2, ...more },
});

export const guide = (x, y) => ({ x, y, ...line("--faint", { width: 1, dash: "dot" }) });
