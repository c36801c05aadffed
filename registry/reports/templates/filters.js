// Hide the rows, releases and plots that the filters leave out.

const FILTERS = ["search", "lane", "show"];
const WANTED_CELLS = new Map([
  ["failures", ".failed"],
  ["boundaries", ".edge"],
  ["gaps", ".unavailable, .stale, .absent"],
]);
const LABEL_WIDTH = 13;

// Return true if the word is the version, or its first numbers: 1.2 has 1.2.1, but not 1.20.0.
function isSeriesOf(word, version) {
  return version.startsWith(word) && !/\d/.test(version.charAt(word.length));
}

// Sort the words of a search by what they name: releases, rows or else lanes.
function parseSearch(text) {
  const columns = columnsOf(document).map(({ dataset }) => dataset);
  const versions = columns.map(({ version }) => version.toLowerCase());
  const names = rowsOf(document).map(({ dataset }) => dataset.row.toLowerCase());
  const search = { versions: [], rowWords: [], laneWords: [] };
  for (const word of text.toLowerCase().split(/\s+/).filter(Boolean)) {
    const isInName = names.some((name) => name.includes(word));
    let found = versions.filter((version) => isSeriesOf(word, version));
    if (!found.length && !isInName) found = versions.filter((version) => version.startsWith(word));
    if (found.length && (word.includes(".") || !isInName)) {
      search.versions.push(...found);
    } else if (!isInName && columns.some(({ lane }) => lane.toLowerCase().includes(word))) {
      search.laneWords.push(word);
    } else {
      search.rowWords.push(word);
    }
  }
  return search;
}

function hasWords(text, words) {
  return words.every((word) => text.toLowerCase().includes(word));
}

function hasVersion(search, version) {
  return !search.versions.length || search.versions.includes(version.toLowerCase());
}

function filterColumns(table, search, lane) {
  const columns = columnsOf(table);
  for (const column of columns) {
    const isInLane = !lane || column.dataset.lane === lane;
    const isFound =
      hasWords(column.dataset.lane, search.laneWords) && hasVersion(search, column.dataset.version);
    column.hidden = !(isInLane && isFound);
  }
  const firsts = new Set();
  for (const header of all(".lanes th", table)) {
    const members = shown(columns).filter(({ dataset }) => dataset.lane === header.dataset.lane);
    header.hidden = !members.length;
    header.colSpan = members.length || 1;
    firsts.add(members[0]);
  }
  for (const row of all(".versions, .band, tr[data-row]", table)) {
    const cells = row.matches(".versions") ? columns : cellsOf(row);
    cells.forEach((cell, position) => {
      cell.toggleAttribute("hidden", columns[position].hidden);
      cell.classList.toggle("first", firsts.has(columns[position]));
    });
  }
}

function filterRows(table, search, wanted) {
  for (const row of rowsOf(table)) {
    const hasWantedCell = shown(cellsOf(row)).some((cell) => cell.matches(wanted));
    row.hidden = !(hasWords(row.dataset.row, search.rowWords) && hasWantedCell);
  }
  for (const body of table.tBodies) {
    body.hidden = !shown(rowsOf(body)).length;
    one(".group td", body).colSpan = shown(columnsOf(table)).length || 1;
  }
}

// Keep only the marks of the releases that were searched for, and label as many as fit.
function filterMarks(figure, search) {
  const isNarrowed = search.versions.length > 0;
  if (!isNarrowed && !figure.classList.contains("narrowed")) return;
  figure.classList.toggle("narrowed", isNarrowed);
  let lastLabel = -Infinity;
  for (const group of all("g", figure)) {
    const isFound = hasVersion(search, group.dataset.version);
    const x = group.transform.baseVal[0].matrix.e;
    const hasRoom = isNarrowed && isFound && x - lastLabel >= LABEL_WIDTH;
    if (hasRoom) lastLabel = x;
    group.toggleAttribute("hidden", !isFound);
    group.classList.toggle("labelled", hasRoom);
  }
}

function figuresOf(table) {
  return all(`figure[data-table="${table.id}"]`);
}

function filterFigures(table, search) {
  const rows = new Set(shown(rowsOf(table)).map(({ dataset }) => dataset.row));
  const lanes = new Set(shown(columnsOf(table)).map(({ dataset }) => dataset.lane));
  for (const figure of figuresOf(table)) {
    figure.hidden = !(rows.has(figure.dataset.row) && lanes.has(figure.dataset.lane));
    filterMarks(figure, search);
  }
}

function describeFiltering() {
  const rows = rowsOf(document);
  const columns = columnsOf(document);
  if (!shown(rows).length) return "Nothing matches";
  const parts = [];
  for (const [noun, elements] of Object.entries({ rows, columns })) {
    const count = shown(elements).length;
    if (count < elements.length) parts.push(`${count} of ${elements.length} ${noun}`);
  }
  return parts.join(", ");
}

function applyFilters() {
  if (!one("#filters")) return;
  const search = parseSearch(one("#search").value);
  for (const table of all("table.grid")) {
    filterColumns(table, search, one("#lane").value);
    filterRows(table, search, WANTED_CELLS.get(one("#show").value) ?? "td");
    filterFigures(table, search);
  }
  for (const section of all(".filtered")) {
    section.hidden = !shown(all("[data-row]", section)).length;
  }
  one("#count").textContent = describeFiltering();
  one("#clear").hidden = FILTERS.every((id) => !one(`#${id}`).value);
}
