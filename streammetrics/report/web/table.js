// A table that sorts and filters. It never scrolls inside the page: where its columns do not fit,
// each row becomes a card.

import { h } from "dom";
import { shown } from "figures";
import * as format from "format";
import { change, view } from "state";

const [FIRST_ROWS, FIRST_CARDS] = [12, 5];
const MORE_ROWS = 100;
const MOST_PRINTED = 2000;
// In pixels, as the styles lay them out. Paper has smaller type, so more fits on it.
const [NAME_WIDTH, COLUMN_WIDTH, PADDING, PANEL_WIDTH, PRINTED_WIDTH] = [130, 88, 34, 330, 900];
const PHONE_WIDTH = 600;
const beside = matchMedia("(min-width: 68rem)");
const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Columns have a `title`, a `value(row)` to sort by, and a `cell(row)` to show. */
export const countColumn = (title, key) => ({
  title,
  width: 68,
  value: (row) => row[key],
  cell: (row) => format.count(row[key]),
});

export const figureColumn = (title, figureOf) => ({
  title,
  value: (row) => figureOf(row).value,
  cell: (row) => shown(figureOf(row)),
});

export function nameColumn(title, pick, isCurrent = () => false) {
  const button = (row) =>
    h(
      "button.link",
      { "aria-current": isCurrent(row) && "true", onclick: () => pick(row) },
      row.name,
    );
  return { title, value: (row) => row.name, cell: (row) => (pick ? button(row) : row.name) };
}

const idOf = ({ id, title }) => id ?? title;

/** Undefined values come last either way. Names that are numbers sort as numbers. */
function sorted(rows, { value }, way) {
  const isNumber = (key) => typeof key === "number" || (key.trim?.() && !Number.isNaN(Number(key)));
  const compare = (a, b) =>
    isNumber(a) && isNumber(b) ? a - b : !isNumber(a) - !isNumber(b) || byName(a, b);
  const keyed = rows.map((row) => [value(row), row]);
  const defined = ([key]) => typeof key === "string" || format.known(key);
  const ordered = keyed.filter(defined).sort(([a], [b]) => way * compare(a, b));
  return [...ordered, ...keyed.filter((each) => !defined(each))].map(([, row]) => row);
}

function fits(columns) {
  const widths = columns
    .slice(1)
    .map(({ text, width }) => width ?? COLUMN_WIDTH * (text ? 1.6 : 1));
  const room = view.printing
    ? PRINTED_WIDTH
    : view.width - PADDING - (beside.matches ? PANEL_WIDTH : 0);
  return widths.reduce((a, b) => a + b, NAME_WIDTH) <= room;
}

// Only a word that is too long for any column may be broken.
const headingClass = ({ title, text }) =>
  [text && "text", /\S{13}/.test(title) && "long"].filter(Boolean).join(" ");
const plainHeading = (column) =>
  h("th", { scope: "col", class: headingClass(column) }, column.title);

export function grid(columns, rows, heading = plainHeading) {
  const cells = (row) =>
    columns.map(({ title, cell, text }, i) =>
      h(
        i ? "td" : "th",
        i ? { "data-title": title, class: text && "text" } : { scope: "row" },
        cell(row),
      ),
    );
  return h(
    "table",
    { class: !fits(columns) && "stacked" },
    h("thead", null, h("tr", null, columns.map(heading))),
    h(
      "tbody",
      null,
      rows.map((row) => h("tr", null, cells(row))),
    ),
  );
}

/**
 * `sort` is the title or `id` of the column to start by, and `way` is -1 for its largest first.
 * Rows that pass the test `last` say little, and follow the others until the reader sorts.
 */
export function table(id, { columns, rows, nouns, sort, way = 1, note, last }) {
  if (!view.tables.has(id)) view.tables.set(id, { sort, way, text: "", least: "", more: 0 });
  const choices = view.tables.get(id);
  const set = (changes) => {
    Object.assign(choices, changes);
    change();
  };
  const by =
    [choices.sort, sort].map((name) => columns.find((c) => idOf(c) === name)).find(Boolean) ??
    columns[0];
  const sizeKey = rows.some((row) => "count" in row) ? "count" : "positives";
  const matching = rows.filter(
    (row) =>
      row.name.toLowerCase().includes(choices.text.toLowerCase()) &&
      row[sizeKey] >= Number(choices.least),
  );
  const first = view.width < PHONE_WIDTH ? FIRST_CARDS : FIRST_ROWS;
  const late = (row) => Number(!choices.sorted && Boolean(last?.(row)));
  const listed = sorted(matching, by, choices.way)
    .sort((a, b) => late(a) - late(b))
    .slice(0, view.printing ? MOST_PRINTED : first + choices.more);
  const heading = (column) => {
    const order = column === by && (choices.way > 0 ? "ascending" : "descending");
    const onclick = () =>
      set({ sorted: true, sort: idOf(column), way: column === by ? -choices.way : 1 });
    const props = { scope: "col", "aria-sort": order, class: headingClass(column) };
    return h("th", props, h("button.sort", { onclick }, column.title));
  };
  const filter = (key, type, label) =>
    h(`input.filter-${key}`, {
      type,
      placeholder: label,
      "aria-label": label,
      value: choices[key],
      min: type === "number" && 0,
      oninput: (event) => set({ [key]: event.target.value }),
    });
  const filtered =
    matching.length < rows.length ? ` that match, of ${format.count(rows.length)}` : "";
  const button = (text, more) => h("button.more", { onclick: () => set({ more }) }, text);
  return h(
    "div.card.listing",
    { id },
    h(
      "div.filters",
      null,
      filter("text", "search", `Filter ${nouns[1]}`),
      filter("least", "number", sizeKey === "count" ? "Min. rows" : "Min. positives"),
    ),
    grid(columns, listed, view.printing ? plainHeading : heading),
    h(
      "div.foot",
      null,
      h(
        "span.shown",
        null,
        listed.length < matching.length && `${format.count(listed.length)} of `,
        format.counted(matching.length, ...nouns),
        filtered,
      ),
      listed.length < matching.length && button("Show more", choices.more + MORE_ROWS),
      listed.length > first && button("Show fewer", 0),
    ),
    note && h("p.quiet", null, note),
  );
}
