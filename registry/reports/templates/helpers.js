"use strict";
// These files are joined into one script. Results hold users' text, so the script puts text into
// the page only through textContent.

function one(selector, root = document) {
  return root.querySelector(selector);
}

function all(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

function shown(elements) {
  return elements.filter((element) => !element.hidden);
}

function rowsOf(table) {
  return all("tr[data-row]", table);
}

// List a table's column headers, which are in the order of each row's cells.
function columnsOf(table) {
  return all(".versions th", table);
}

function cellsOf(row) {
  return all("td", row);
}

// Name a cell in a way that outlasts a reload and new results.
function placeOf(cell) {
  const table = cell.closest("table");
  const { lane, version } = columnsOf(table)[cell.cellIndex - 1].dataset;
  return { table: table.id, row: cell.parentElement.dataset.row, on: lane, release: version };
}

// Find the cell that placeOf named, unless it is gone or filtered out.
function cellAt(place) {
  const table = all("table.grid").find(({ id }) => id === place.table);
  if (!table) return null;
  const row = shown(rowsOf(table)).find(({ dataset }) => dataset.row === place.row);
  const column = columnsOf(table).findIndex(
    ({ dataset, hidden }) => !hidden && dataset.lane === place.on && dataset.version === place.release,
  );
  return row && column >= 0 ? cellsOf(row)[column] : null;
}

// Tell those who use a screen reader.
function announce(text) {
  one("#news").textContent = text;
}

async function copyFor(button) {
  const source = one(button.dataset.copies);
  getSelection().selectAllChildren(source);
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(source.textContent);
  } catch {
    isCopied = document.execCommand("copy"); // A page on plain http has no navigator.clipboard.
  }
  button.dataset.label ??= button.textContent;
  button.textContent = isCopied ? "Copied" : "Selected";
  announce(button.textContent);
  setTimeout(() => (button.textContent = button.dataset.label), 2000);
}
