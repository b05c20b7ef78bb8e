// The live page: it fetches its data again and again, and draws it in place.

import { answer, facts } from "answer";
import { attention, warning } from "attention";
import { classSection } from "classes";
import { curveSection } from "curves";
import { detailSection } from "details";
import { h } from "dom";
import * as format from "format";
import { historySection, periodSection } from "history";
import { distributionSection, latestTiles, liveSegments, windowHeading } from "latest";
import { overview } from "overview";
import { desk, start } from "page";
import { change, currentModel, data, load, view } from "state";

const EVERY = Number(document.getElementById("page").dataset.refresh);
// In seconds. A slow answer gets a warning, but asking again would only add to the load.
const [SLOW, PATIENCE] = [30, 300];
const SOONEST_RETRY = Math.min(EVERY, 5);
const feed = {
  paused: false,
  failure: null,
  fetching: false,
  pressed: false,
  timer: 0,
  sent: "",
  at: 0,
};

/** The next data must have exact counts at the chosen thresholds, or they would move. */
function query() {
  const pairs = [...new Set(view.thresholds.values())].map((threshold) => ["at", threshold]);
  return String(
    new URLSearchParams(view.segment === null ? pairs : [...pairs, ["segment", view.segment]]),
  );
}

async function fetched(sent) {
  const response = await fetch(`data.json?${sent}`, {
    signal: AbortSignal.timeout(1000 * PATIENCE),
  });
  if (response.ok) return response.json();
  const plain = response.headers.get("Content-Type")?.startsWith("text/plain");
  const reason = plain ? `: ${format.clipped((await response.text()).trim(), 300)}` : "";
  throw Object.assign(new Error(), { said: `The server answered ${response.status}${reason}.` });
}

/** A model whose rows are gone keeps its last good data. */
function accept(fresh) {
  for (const old of data?.models.filter(
    ({ name, count }) => count && fresh.feeds.some((each) => each.name === name),
  ) ?? []) {
    const place = fresh.models.findIndex(({ name }) => name === old.name);
    if (fresh.models[place]?.count) continue;
    fresh.models.splice(place < 0 ? fresh.models.length : place, place < 0 ? 0 : 1, {
      ...old,
      emptied: true,
    });
    Object.assign(fresh, { figures: data.figures, titles: { ...data.titles, ...fresh.titles } });
  }
  load(fresh);
  feed.at = Date.now();
}

async function poll() {
  if (feed.fetching || feed.paused || (document.hidden && data)) return;
  Object.assign(feed, { fetching: true, sent: query() });
  let wait = EVERY;
  const slow = setTimeout(() => {
    feed.failure = "The server is slow to answer.";
    change();
  }, 1000 * SLOW);
  try {
    const fresh = await fetched(feed.sent);
    feed.failure = null;
    // Data that arrives in the middle of a drag, or after another choice, is asked for again.
    if (data && (feed.pressed || feed.sent !== query())) wait = 1;
    else if (!feed.paused) accept(fresh);
  } catch (error) {
    feed.failure = error.said ?? "The server does not answer.";
    wait = SOONEST_RETRY;
  }
  clearTimeout(slow);
  feed.fetching = false;
  pollIn(wait);
  change();
}

function pollIn(seconds) {
  clearTimeout(feed.timer);
  feed.timer = setTimeout(poll, 1000 * seconds);
}

function togglePause() {
  feed.paused = !feed.paused;
  change();
  poll();
}

function bar() {
  const active = data?.feeds.reduce((sum, { writers }) => sum + writers.active, 0);
  const stopped = !active && data?.feeds.some(({ folder }) => folder);
  const states = [
    [feed.paused, "Paused"],
    [feed.failure, "Not updating"],
    [!data, "Loading"],
    [data?.feeds.some(({ log }) => log?.catching_up), "Catching up"],
    [stopped, "Waiting"],
  ];
  const state = states.find(([holds]) => holds)?.[1] ?? "Live";
  const listed = [
    data && `Read at ${format.moment(Math.floor(data.read_at))} UTC`,
    active && format.counted(active, "active writer"),
    !feed.paused && `every ${format.duration(EVERY)}`,
  ];
  return h(
    "div.bar",
    null,
    h("span.badge", { id: "state", class: feed.failure && !feed.paused && "worse" }, state),
    h("span.quiet", { id: "updated" }, listed.filter(Boolean).join(" · ")),
    h("button", { id: "pause", onclick: togglePause }, feed.paused ? "Resume" : "Pause"),
  );
}

function body() {
  const model = currentModel();
  if (!data.models.some(({ count }) => count)) return null;
  const sections = [
    liveSegments(),
    historySection(),
    distributionSection(),
    periodSection({ newestFirst: true }),
    classSection(),
    model.kind !== "scores" && curveSection(),
    detailSection(),
  ];
  return [
    latestTiles(),
    h(
      "div",
      { id: "window" },
      windowHeading(model),
      facts({ ...model, span: null }),
      answer({ weakest: false }),
    ),
    desk(sections),
  ];
}

start(() => {
  // Soon after a choice, the next data brings exact counts for it, or all of a segment's periods.
  if (feed.sent !== query() && !feed.failure) pollIn(1);
  // A hidden tab, or a machine that slept, has not asked for a while.
  const fresh = !feed.failure && !feed.paused && Date.now() - feed.at < 1000 * (EVERY + SLOW);
  return [
    bar(),
    h(
      "div",
      { id: "failure", role: "alert", hidden: !feed.failure },
      feed.failure &&
        warning(feed.failure, data && "Below is the last good data. ", "The page keeps trying."),
    ),
    data && overview(fresh),
    data && attention(fresh),
    data && body(),
  ].flat();
});
addEventListener("pointerdown", ({ target }) => (feed.pressed = target.id === "slider"));
for (const event of ["pointerup", "pointercancel"])
  addEventListener(event, () => (feed.pressed = false));
document.addEventListener("visibilitychange", () => {
  change();
  poll();
});
poll();
