// The report: its data is in the file.

import { answer, facts } from "answer";
import { gapSection, gridSection, sliceSection } from "breakdown";
import { classSection } from "classes";
import { curveSection } from "curves";
import { detailSection } from "details";
import { h } from "dom";
import { historySection, periodSection } from "history";
import { desk, start } from "page";
import { segmentSection } from "slices";
import { currentModel, data, load, view } from "state";

const MOST_SOURCES = 10;

async function unpacked(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

function sources({ sources: names }) {
  const more = names.length > MOST_SOURCES && ` and ${names.length - MOST_SOURCES} more`;
  return (
    names.length > 0 && h("p.quiet.sources", null, names.slice(0, MOST_SOURCES).join(", "), more)
  );
}

load(await unpacked(document.getElementById("data").textContent));
start(() => [
  facts(currentModel()),
  sources(data),
  answer(),
  desk(
    sliceSection(),
    classSection(),
    curveSection(),
    segmentSection(),
    gapSection(),
    gridSection(),
    historySection(),
    periodSection(),
    detailSection(),
  ),
]);
if (view.segment !== null) document.getElementById("history")?.scrollIntoView();
