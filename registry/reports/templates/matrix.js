
"use strict";
// Results hold users' text, so it reaches the page only through textContent.
(() => {
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const table = one("#matrix");
  if (!table) return;
  const { texts, cells } = JSON.parse(one("#data").textContent);
  const panel = one("#evidence");
  const rows = all("tr[data-row]", table);
  const versions = all(".versions th", table);
  const lanes = all(".lanes th", table);
  const shownRows = () => rows.filter((row) => !row.hidden);
  const shownCells = (row) => all("td:not([hidden])", row);
  const figureOf = (row) => one(`figure[data-row="${row.dataset.row}"]`);
  let current = null;

  // The matrix is one stop for the Tab key; the arrow keys move within it.
  function enter(cell) {
    current?.removeAttribute("tabindex");
    current = cell;
    cell?.setAttribute("tabindex", "0");
  }

  function unmark() {
    one("[aria-selected]", table)?.removeAttribute("aria-selected");
    all(".current", table).forEach((header) => header.classList.remove("current"));
  }

  function explain(cell) {
    const row = cell.parentElement;
    const version = versions[cell.cellIndex - 1];
    const backend = one("div", lanes[cell.dataset.lane]).firstChild.textContent.trim();
    unmark();
    cell.setAttribute("aria-selected", "true");
    [version, row.cells[0]].forEach((header) => header.classList.add("current"));
    one("h2", panel).textContent =
      `${row.cells[0].title} on ${backend} ${version.textContent}: ${cell.getAttribute("aria-label")}`;
    const facts = (cells[cell.dataset.cell] ?? []).map((number, place) => {
      const item = document.createElement(place % 2 ? "dd" : "dt");
      item.textContent = texts[number];
      return item;
    });
    one("dl", panel).replaceChildren(...facts);
    one(".plot", panel).replaceChildren(figureOf(row)?.lastElementChild.cloneNode(true) ?? "");
    one("#copy").hidden = !facts.length;
    one("#copy").textContent = "Copy command";
    panel.hidden = false;
    document.body.classList.add("reading");
  }

  function visit(cell, open) {
    enter(cell);
    if (open) explain(cell);
    cell.focus({ preventScroll: true });
    cell.scrollIntoView({ block: "nearest", inline: "nearest" });
    const covered = cell.getBoundingClientRect().bottom + 12 - panel.getBoundingClientRect().top;
    if (open && covered > 0) scrollBy(0, covered);
  }

  function close() {
    panel.hidden = true;
    document.body.classList.remove("reading");
    unmark();
  }

  function leave() {
    close();
    current?.focus();
  }

  function filter() {
    const words = one("#search").value.toLowerCase().split(/\s+/);
    const lane = one("#lane").value;
    const wanted = one("#show").value || "td";
    for (const cell of all("[data-lane]", table)) cell.hidden = !!lane && cell.dataset.lane !== lane;
    for (const row of rows) {
      const name = row.cells[0].title.toLowerCase();
      row.hidden = !words.every((word) => name.includes(word)) ||
        !shownCells(row).some((cell) => cell.matches(wanted));
      figureOf(row)?.toggleAttribute("hidden", row.hidden);
    }
    for (const body of table.tBodies) {
      body.hidden = !one("[data-row]:not([hidden])", body);
      one(".group td", body).colSpan = versions.filter((version) => !version.hidden).length;
    }
    const shown = shownRows();
    one("#count").textContent = shown.length < rows.length ? `${shown.length} of ${rows.length} rows` : "";
    enter(shown.length ? shownCells(shown[0])[0] : null);
    close();
  }

  table.addEventListener("click", (event) => {
    const cell = event.target.closest("tr[data-row] td");
    if (cell) visit(cell, true);
  });

  table.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const steps = {
      ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0],
      Home: [0, -Infinity], End: [0, Infinity], PageUp: [-10, 0], PageDown: [10, 0],
      Enter: [0, 0], " ": [0, 0],
    }[event.key];
    if (!steps) return;
    event.preventDefault();
    const near = (items, place) => items[Math.max(0, Math.min(items.length - 1, place))];
    const row = near(shownRows(), shownRows().indexOf(current.parentElement) + steps[0]);
    const cell = near(shownCells(row), shownCells(current.parentElement).indexOf(current) + steps[1]);
    visit(cell, !panel.hidden || !steps.some(Boolean));
  });

  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape" && !panel.hidden) leave();
  });
  one("#close").addEventListener("click", leave);
  one("#copy").addEventListener("click", async ({ target }) => {
    const command = one("dd:last-child", panel);
    getSelection().selectAllChildren(command);
    try {
      await navigator.clipboard.writeText(command.textContent);
      target.textContent = "Copied";
    } catch {
      target.textContent = "Selected"; // A page on plain http has no clipboard.
    }
  });
  one(".filters").addEventListener("input", filter);
  one(".filters").hidden = false;
  filter();
})();
