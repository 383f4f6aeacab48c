// A job's step: a timeline for the critical path and for each set of ranks, and a table of calls.

const [title, summary, notes, calls, tasks, rows, leftOut] = JSON.parse(byId("data").textContent);
const COLOURS = { compute: "#b4bdc9", call: "#6f9be3", "call to blame": "#e8785a" };
const [LEFT, RIGHT, TOP, LANE, GAP, LETTER] = [190, 16, 22, 18, 8, 6.5];
const total = maxOf(rows.flatMap(([, lanes]) => lanes.flat().map((span) => span[2])));
let zoom = 1;

const roleOf = (task) => (task.isBlamed ? "call to blame" : task.isCall ? "call" : "compute");

/** Round times from 0 to the step's end, about one for each 110 pixels. */
function ticks(pixels) {
  if (!(total > 0)) return [];
  const rough = (total * 110) / pixels;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((it) => it >= rough);
  return Array.from({ length: Math.floor(total / step) + 1 }, (_, nth) => nth * step);
}

function drawSpan([index, start, end], y, x, ranks) {
  const task = tasks[index];
  const width = Math.max(x(end) - x(start), 0.5);
  const lines = () => [
    task.name,
    task.detail,
    `${ranks}: ${showTime(start)} to ${showTime(end)}, which is ${showTime(end - start)}`,
  ];
  const box = { x: x(start), y, width, height: LANE - 2, fill: COLOURS[roleOf(task)] };
  const edge = { stroke: "white", "stroke-width": width > 3 ? 0.6 : 0 };
  const parts = [svg("rect", { ...box, ...edge, ...withTooltip(lines) })];
  const letters = Math.floor(width / LETTER);
  if (letters >= 4) {
    const middle = { x: x(start) + width / 2, y: y + LANE / 2 - 1, class: "label" };
    parts.push(svg("text", middle, shorten(task.name, letters)));
  }
  return parts;
}

function drawTimeline() {
  const width = Math.max(byId("frame").clientWidth - 20, 600) * zoom;
  const height = TOP + sum(rows.map(([, lanes]) => lanes.length * LANE + GAP));
  const x = (time) => LEFT + (total > 0 ? time / total : 0) * (width - LEFT - RIGHT);
  const chart = byId("chart");
  chart.replaceChildren();
  chart.style.cssText = `width:${width}px;height:${height}px`;
  for (const time of ticks(width - LEFT - RIGHT)) {
    chart.append(
      svg("line", { x1: x(time), x2: x(time), y1: TOP - 6, y2: height, class: "grid" }),
      svg("text", { x: x(time), y: 11, "text-anchor": "middle" }, time ? showTime(time) : "0"),
    );
  }
  let y = TOP;
  for (const [ranks, lanes] of rows) {
    chart.append(svg("text", { x: LEFT - 8, y: y + 12, "text-anchor": "end" }, shorten(ranks, 32)));
    for (const lane of lanes) {
      for (const span of lane) chart.append(...drawSpan(span, y, x, ranks));
      y += LANE;
    }
    y += GAP;
  }
}

function zoomBy(factor) {
  zoom = clamp(zoom * factor, 1, 256);
  drawTimeline();
}

byId("title").append(title);
byId("notes").append(...notes.map((note) => html("p", {}, note)));
for (const [heading, line] of summary) {
  byId("summary").append(html("tr", {}, html("th", {}, heading), html("td", {}, line)));
}
calls.forEach((cells, nth) => {
  byId("calls").append(html("tr", {}, ...cells.map((cell) => html(nth ? "td" : "th", {}, cell))));
});
byId("legend").append(...Object.entries(COLOURS).map(([role, colour]) => legendItem(colour, role)));
if (leftOut) byId("left-out").append(`The trace also has the other ${showCount(leftOut, "rank")}.`);
byId("wider").addEventListener("click", () => zoomBy(2));
byId("narrower").addEventListener("click", () => zoomBy(0.5));
addEventListener("resize", drawTimeline);
drawTimeline();
