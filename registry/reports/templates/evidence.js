// Show the evidence for the selected cell.

const panel = one("#evidence");
const MEASURES = new Map([["slower", "Time"], ["larger", "Memory"]]);
let facts = null;

function readFacts() {
  facts = JSON.parse(one("#data").textContent);
}

function selectedCell() {
  return one("td[aria-selected]");
}

function unselect() {
  selectedCell()?.removeAttribute("aria-selected");
  for (const header of all(".current")) header.classList.remove("current");
}

function closeEvidence() {
  unselect();
  panel.hidden = true;
  document.body.classList.remove("reading");
}

// Copy the plot that explains a cell's verdict, with the cell's release marked.
function plotFor(cell, place) {
  const measure = MEASURES.get(cell.getAttribute("aria-label")) ?? "Error";
  const figure = figuresOf(cell.closest("table")).find(
    ({ dataset }) => dataset.row === place.row && dataset.lane === place.on && dataset.measure === measure,
  );
  if (!figure) return [];
  const drawing = one("svg", figure).cloneNode(true);
  for (const group of all("g", drawing)) {
    group.removeAttribute("hidden");
    group.classList.toggle("chosen", group.dataset.version === place.release);
  }
  return [`${measure} across releases`, drawing];
}

function openEvidence(cell) {
  const place = placeOf(cell);
  unselect();
  cell.setAttribute("aria-selected", "true");
  cell.parentElement.cells[0].classList.add("current");
  columnsOf(cell.closest("table"))[cell.cellIndex - 1].classList.add("current");

  const distribution = place.on.split(" (")[0];
  const verdict = cell.getAttribute("aria-label");
  one("h2", panel).textContent = `${place.row} on ${distribution} ${place.release}: ${verdict}`;
  const items = [];
  for (const number of facts.cells[cell.dataset.cell] ?? []) {
    const item = document.createElement(items.length % 2 ? "dd" : "dt");
    item.textContent = facts.texts[number];
    items.push(item);
  }
  one("dl", panel).replaceChildren(...items);
  one(".plot", panel).replaceChildren(...plotFor(cell, place));
  one("#copy").hidden = !items.length;
  panel.hidden = false;
  document.body.classList.add("reading");
}
