// Keep the filters and the selected cell in the address, and answer the reader's actions.

function writeAddress() {
  const fields = new URLSearchParams();
  for (const id of FILTERS) {
    const value = one(`#${id}`)?.value;
    if (value) fields.set(id, value);
  }
  if (selectedCell()) {
    for (const [name, value] of Object.entries(placeOf(selectedCell()))) fields.set(name, value);
  }
  const fragment = fields.toString();
  if (fragment !== location.hash.slice(1)) history.replaceState(null, "", `#${fragment}`);
}

// Filter the tables, and select the cell at that place if it is still shown.
function refresh(place) {
  applyFilters();
  measureTables();
  resetTabStops();
  const cell = place && cellAt(place);
  if (cell) {
    makeTabStop(cell);
    openEvidence(cell);
  } else {
    closeEvidence();
  }
}

function readAddress() {
  const fields = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  for (const control of all("#filters input, #filters select")) {
    control.value = fields[control.id] ?? "";
    if (control.selectedIndex === -1) control.value = ""; // The link names a lane that is gone.
  }
  refresh(fields);
}

function followAddress() {
  readAddress();
  if (selectedCell()) visit(selectedCell(), false);
}

function changeFilters() {
  refresh(selectedCell() && placeOf(selectedCell()));
  writeAddress();
}

function leaveEvidence() {
  const cell = selectedCell();
  closeEvidence();
  cell?.focus();
  writeAddress();
}

// Put new content in place, and keep what the reader had open, scrolled to and focused.
function replaceContent(content) {
  const focused = document.activeElement;
  const focusedPlace = focused.matches("tr[data-row] td") && placeOf(focused);
  const caret = [focused.selectionStart, focused.selectionEnd];
  const opened = all("details[open]").map(({ id }) => id);
  const scrolled = all(".scroller").map(({ id, scrollLeft, scrollTop }) => [id, scrollLeft, scrollTop]);
  const top = scrollY;

  one("#content").replaceWith(content);
  readFacts();
  readAddress();
  for (const details of all("details")) details.open ||= opened.includes(details.id);
  for (const [id, left, down] of scrolled) document.getElementById(id)?.scrollTo(left, down);
  scrollTo(scrollX, top);
  const successor = focusedPlace ? cellAt(focusedPlace) : document.getElementById(focused.id);
  if (successor && focusedPlace) makeTabStop(successor);
  successor?.focus({ preventScroll: true });
  if (successor?.id === "search") successor.setSelectionRange(...caret);
  announce(`Updated. ${all(".answer h2").map(({ textContent }) => textContent).join(". ")}`);
}

function onClick({ target }) {
  const cell = clickedCell(target);
  if (cell) {
    visit(cell, true);
    writeAddress();
  } else if (target.matches("[data-copies]")) {
    copyFor(target);
  } else if (target.id === "close") {
    leaveEvidence();
  } else if (target.id === "clear") {
    for (const id of FILTERS) one(`#${id}`).value = "";
    changeFilters();
    one("#search").focus();
  }
}

function onKey(event) {
  const { key, target } = event;
  if (key === "Escape" && !panel.hidden) return leaveEvidence();
  if (event.altKey || event.ctrlKey || event.metaKey || !target.matches("tr[data-row] td")) return;
  if (STEPS.has(key)) {
    visit(neighbourOf(target, STEPS.get(key)), !panel.hidden);
  } else if (key === "Enter" || key === " ") {
    visit(target, true);
  } else if (key === "Tab" && !event.shiftKey && !panel.hidden) {
    shown(all("button", panel))[0].focus();
  } else {
    return;
  }
  event.preventDefault();
  writeAddress();
}

if ("live" in document.body.dataset) followServer(replaceContent);
document.body.classList.add("has-script");
document.addEventListener("click", onClick);
document.addEventListener("keydown", onKey);
document.addEventListener("input", changeFilters);
addEventListener("hashchange", followAddress);
addEventListener("resize", measureTables);
readFacts();
followAddress();
