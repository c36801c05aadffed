// Move about a table. Each is one stop for the Tab key, and the arrow keys move within it.

// By key: how many rows and columns to move.
const STEPS = new Map([
  ["ArrowLeft", [0, -1]],
  ["ArrowRight", [0, 1]],
  ["ArrowUp", [-1, 0]],
  ["ArrowDown", [1, 0]],
  ["Home", [0, -Infinity]],
  ["End", [0, Infinity]],
  ["PageUp", [-10, 0]],
  ["PageDown", [10, 0]],
]);
const CELL_MARGIN = 12;

function makeTabStop(cell) {
  one("td[tabindex]", cell.closest("table"))?.removeAttribute("tabindex");
  cell.setAttribute("tabindex", "0");
}

// Tell the style where each column of names ends, and the reader if releases lie out of view.
function measureTables() {
  for (const scroller of all(".scroller")) {
    scroller.style.setProperty("--names-width", `${one(".lanes td", scroller).offsetWidth}px`);
    scroller.previousElementSibling.hidden = scroller.scrollWidth <= scroller.clientWidth + CELL_MARGIN;
  }
}

function resetTabStops() {
  for (const table of all("table.grid")) {
    const [row] = shown(rowsOf(table));
    if (row) makeTabStop(shown(cellsOf(row))[0]);
  }
}

// Scroll until neither the headers nor the evidence cover the cell.
function reveal(cell) {
  const scroller = cell.closest(".scroller");
  scroller.style.scrollPaddingLeft = `${cell.parentElement.cells[0].offsetWidth}px`;
  scroller.style.scrollPaddingTop = `${one("thead", scroller).offsetHeight}px`;
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
  if (panel.hidden) return;
  const covered = cell.getBoundingClientRect().bottom + CELL_MARGIN - panel.getBoundingClientRect().top;
  if (covered > 0) scrollBy(0, covered);
}

function visit(cell, showsEvidence) {
  makeTabStop(cell);
  if (showsEvidence) openEvidence(cell);
  cell.focus({ preventScroll: true });
  reveal(cell);
}

function neighbourOf(cell, [down, across]) {
  const nearest = (items, position) => items[Math.max(0, Math.min(items.length - 1, position))];
  const rows = shown(rowsOf(cell.closest("table")));
  const row = nearest(rows, rows.indexOf(cell.parentElement) + down);
  return nearest(shown(cellsOf(row)), shown(cellsOf(cell.parentElement)).indexOf(cell) + across);
}

// Choose the cell that a click means. A row's name stands for its first failure.
function clickedCell(target) {
  const row = target.closest("tr[data-row]");
  if (!row) return null;
  return target.closest("td") ?? one("td.failed:not([hidden])", row);
}
