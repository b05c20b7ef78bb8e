// What leads the live page: what is wrong with the server, the writers and the model.

import { h } from "dom";
import * as format from "format";
import { showHistory } from "slices";
import { change, data, several } from "state";

const MOST_ITEMS = 8;
const MOST_NAMES = 5;
const OLD_READING = 120;

const prefix = (name) => (several() ? `${name}: ` : "");
export const warning = (heading, ...rest) => h("p.notice", null, h("b", null, heading), " ", rest);

function writerWarning({ name, writers: { active, silent, age } }) {
  const names = silent
    .slice(0, MOST_NAMES)
    .map((each) => `${each.name} (${format.duration(each.age)})`);
  const more = silent.length > MOST_NAMES ? ` and ${silent.length - MOST_NAMES} more` : "";
  if (!active && age !== null) {
    return warning(
      `${prefix(name)}No writer is running.`,
      `The last snapshot was written ${format.duration(age)} ago.`,
      silent.length > 0 && ` Silent without closing: ${names.join(", ")}${more}.`,
    );
  }
  return (
    silent.length > 0 &&
    warning(
      `${prefix(name)}${silent.length} of ${silent.length + active} writers ${silent.length > 1 ? "are" : "is"} silent,`,
      `so recent rows may be missing: ${names.join(", ")}${more}.`,
    )
  );
}

const BEHIND = 1e7; // Bytes.

function logWarning({ log }) {
  const share = log && format.percent(log.read / (log.read + log.unread));
  return (
    (log?.catching_up || log?.unread > BEHIND) &&
    warning(
      "Catching up.",
      `${format.counted(log.lines, "line")} read`,
      log.unread > 0 && `, which is ${share} of the log`,
      log.catching_up ? ". The figures come once all is read." : ". The figures lack the rest.",
    )
  );
}

function logFacts({ name, log }) {
  const listed = log && [
    log.since !== null && `Rows since ${format.moment(Math.floor(log.since))} UTC`,
    format.counted(log.lines, "line"),
    format.counted(log.bad_lines, "bad line"),
    log.pending !== null && `${format.counted(log.pending, "prediction")} without a label yet`,
    log.pending_labels && `${format.counted(log.pending_labels, "label")} without a prediction`,
  ];
  return log && h("p.quiet.log", null, prefix(name), listed.filter(Boolean).join(" · "));
}

function hint({ name, folder, exists, problems }) {
  const code = [
    "import streammetrics as sm",
    "",
    "live = sm.Window(sm.BinaryMetrics())",
    `snapshots = sm.Snapshots(live, ${JSON.stringify(folder)})`,
    "live.update(labels, scores)",
  ];
  return h(
    "div.card.hint",
    null,
    h(
      "h2",
      null,
      prefix(name),
      !exists ? "No such folder" : folder ? "No snapshots yet" : "No rows yet",
    ),
    folder &&
      h(
        "p",
        null,
        exists
          ? `Nothing ${problems.length ? "readable" : "has been written"} in ${folder}.`
          : `${folder} does not exist. Check its spelling; a writer makes it as it starts.`,
        " In each process of the service:",
      ),
    folder && h("pre", null, code.join("\n")),
    h("p.quiet", null, "This page fills in by itself when rows arrive."),
  );
}

function rowWarning(model) {
  const { name, count, stopped_at: at, span } = model;
  if (model.emptied)
    return warning(
      `${prefix(name)}The server has no rows now.`,
      "Below is the last data that it had.",
    );
  if (at) {
    return warning(
      `${prefix(name)}No ${model.kind === "scores" ? "" : "labelled "}rows for ${format.duration(data.now - at)}.`,
      `Below is the last window that had any, ${format.span(span)}.`,
    );
  }
  if (model.awaits_labels)
    return warning(
      `${prefix(name)}No labelled rows are in the window yet.`,
      "Below are the scores alone.",
    );
  return (
    !count &&
    warning(
      `${prefix(name)}No rows are in the window yet.`,
      span && `It covers ${format.span(span)}.`,
    )
  );
}

function item({ model: whose, segment, what, since, text }) {
  const model = data.models.find(({ name }) => name === whose);
  const badge = h("span.badge.worse", null, what);
  if (!model) return h("li", null, badge, h("span", null, text));
  const onclick = () => {
    change({ model: model.name });
    showHistory({ key: segment });
  };
  const name =
    segment === null
      ? "All rows"
      : (model.segments?.find(({ key }) => key === segment)?.name ?? segment);
  const when =
    format.known(since) &&
    `since ${format.clock(since, data.now)} UTC, ${format.duration(data.now - since)} ago `;
  return h(
    "li",
    null,
    badge,
    h("span", null, h("b", null, prefix(model.name), name, ":"), " ", text),
    h("span.quiet", null, when, model.drifts && h("button.link", { onclick }, "History")),
  );
}

/** What is amiss with a model's writers or rows, apart from what the model does. */
export const troublesOf = (feed) => {
  const model = data.models.find(({ name }) => name === feed.name);
  return !model || writerWarning(feed) || rowWarning(model) || feed.problems.length > 0;
};

/** Whether there were enough rows to test all that a model has. */
export function isChecked({ kind, status: { window, latest, fall, notes } }) {
  const drift = [window, latest].some((each) => format.known(each?.drift?.psi));
  return (kind === "scores" ? drift : Boolean(fall)) && !notes.length;
}

function calm() {
  const { models, feeds, met } = data;
  const why = "A test for falls or drift takes rows in several steps, or a usable reference.";
  if (models.length < feeds.length || !models.every(isChecked))
    return h(
      "p.quiet",
      { id: "unchecked" },
      `Nothing is found, but not all could be checked. ${why}`,
    );
  return h(
    "p.notice.better",
    null,
    h("b", null, "Nothing needs attention."),
    models.some(({ kind }) => kind === "scores")
      ? " No change is both large and significant. Without labels, quality is not known."
      : " No fall or drift is both large and significant.",
    met.length > 0 && ` Met: ${met.join(", ")}.`,
  );
}

/** Data that is not `fresh` is never green. */
export function attention(fresh) {
  const { models, feeds, now, read_at: readAt } = data;
  const items = data.attention.slice(0, MOST_ITEMS).map(item);
  const more = data.attention.length - items.length;
  const warnings = [
    now - readAt > OLD_READING &&
      warning(
        "The server is behind.",
        `It last read its data ${format.duration(now - readAt)} ago.`,
      ),
    logWarning(feeds[0]),
    ...feeds.map(writerWarning),
    ...models.map(rowWarning),
    ...feeds.flatMap(({ name, problems }) => [
      ...problems
        .slice(0, MOST_NAMES)
        .map((problem) => warning(`${prefix(name)}Left out:`, problem)),
      problems.length > MOST_NAMES &&
        warning(`${prefix(name)}Left out:`, `${problems.length - MOST_NAMES} more.`),
    ]),
  ].filter(Boolean);
  const isEmpty = ({ name, log }) => !log?.catching_up && !models.some((m) => m.name === name);
  return h(
    "div",
    { id: "attention" },
    h("div.warnings", { role: "status" }, warnings),
    feeds.filter(isEmpty).map(hint),
    items.length > 0 &&
      h(
        "div.card.trouble",
        null,
        h("h2", null, "Needs attention"),
        h("ul", null, items),
        more > 0 && h("p.quiet", null, `And ${format.count(more)} more: see the tables.`),
      ),
    !items.length && !warnings.length && fresh && models.length > 0 && calm(),
    feeds.map(logFacts),
  );
}
