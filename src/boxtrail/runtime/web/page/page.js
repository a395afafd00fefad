// Names are the user's text: they reach the page through textContent and attributes only.
"use strict";

const RETRY_MS = 1000;
const TIMEOUT_MS = 10000;
const NARROWEST_TILE = 280;
const TILE_TEXT_HEIGHT = 80;
const SMALLEST_PICTURE = { width: 400, height: 225 }; // labels would cover a smaller one

const grid = document.querySelector("main");
const summary = document.querySelector("#summary");
let tiles = [];
let enlarged = null; // a tile's index
let seen = ""; // the server's marks for the pictures on show
let asked = ""; // the size and choice of those pictures

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function makeTile({ name }, index) {
  const tile = document.querySelector("template").content.firstElementChild.cloneNode(true);
  const title = tile.querySelector("h2");
  title.textContent = title.title = name;
  tile.querySelector(".screen").onclick = () => enlarge(enlarged === null ? index : null);
  return tile;
}

function enlarge(index) {
  enlarged = index;
  grid.classList.toggle("enlarged", index !== null);
  tiles.forEach((tile, other) => (tile.hidden = index !== null && other !== index));
  arrange();
}

// Takes the number of columns that makes the pictures largest.
function arrange() {
  const shown = tiles.filter((tile) => !tile.hidden);
  const canvases = shown.map((tile) => tile.querySelector("canvas"));
  const aspects = canvases.map(({ width, height }) => width / height || 16 / 9);
  const most = Math.max(1, Math.min(shown.length, Math.floor(grid.clientWidth / NARROWEST_TILE)));
  let best = { columns: most, area: 0 };
  for (let columns = 1; columns <= most; columns++) {
    const width = grid.clientWidth / columns;
    const height = Math.max(0, grid.clientHeight / Math.ceil(shown.length / columns) - TILE_TEXT_HEIGHT);
    const area = aspects.reduce((sum, aspect) => sum + Math.min(width, height * aspect) ** 2 / aspect, 0);
    if (area > best.area) best = { columns, area };
  }
  grid.style.setProperty("--columns", best.columns);
}

function showState(tile, state) {
  tile.dataset.state = state;
  setText(tile.querySelector(".state"), state);
}

function showFigures(tile, source) {
  const rounded = (value) => value.toFixed(value < 9.95 ? 1 : 0);
  showState(tile, source.state);
  setText(tile.querySelector(".fps"), rounded(source.fps));
  setText(tile.querySelector(".latency"), source.latency === null ? "–" : rounded(source.latency * 1000));
  setText(tile.querySelector(".tracks"), source.state === "live" ? String(source.tracks) : "–");
  for (const key of ["dropped", "reconnects"]) {
    const figure = tile.querySelector(`.${key}`);
    setText(figure, source[key].toLocaleString());
    figure.classList.toggle("warning", source[key] > 0);
  }
  tile.querySelector(".reconnects").parentElement.hidden = !source.reconnects;
  const counts = JSON.stringify(source.counts);
  if (tile.dataset.counts === counts) return;
  tile.dataset.counts = counts;
  tile.querySelector(".counts").replaceChildren(...Object.entries(source.counts).map(countsOfRegion));
}

function countsOfRegion([name, figures]) {
  const { occupancy: inside, entries, exits } = figures;
  const item = document.createElement("li");
  item.append(`${name}:`);
  Object.entries(inside === undefined ? figures : { inside, entries, exits }).forEach(([word, count], index) => {
    const figure = document.createElement("b");
    figure.textContent = count.toLocaleString();
    item.append(`${index ? "," : ""} ${word} `, figure);
  });
  return item;
}

async function showPicture(tile, jpeg) {
  if (!jpeg) return;
  const picture = await createImageBitmap(jpeg);
  const canvas = tile.querySelector("canvas");
  const isFirst = !canvas.width;
  if (canvas.width !== picture.width) canvas.width = picture.width;
  if (canvas.height !== picture.height) canvas.height = picture.height;
  canvas.getContext("2d").drawImage(picture, 0, 0);
  picture.close();
  if (isFirst) arrange();
}

function nextQuery() {
  const screens = [...grid.querySelectorAll(".screen")];
  const largest = (side) => Math.ceil(devicePixelRatio * Math.max(...screens.map((screen) => screen[side])));
  const query = new URLSearchParams({
    width: Math.max(SMALLEST_PICTURE.width, largest("clientWidth")),
    height: Math.max(SMALLEST_PICTURE.height, largest("clientHeight")),
  });
  if (enlarged !== null) query.set("only", enlarged);
  const isSameAsBefore = asked === String(query);
  asked = String(query);
  query.set("seen", isSameAsBefore ? seen : "");
  return query;
}

async function showNextView() {
  // Built from its parts, since fetch refuses a URL that inherits a password from the page's.
  const url = new URL(`view?${nextQuery()}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const parts = await response.formData();
  const { run, sources, seen: marks } = JSON.parse(parts.get("figures"));
  if (grid.dataset.run !== run || tiles.length !== sources.length) {
    grid.dataset.run = run;
    grid.replaceChildren(...(tiles = sources.map(makeTile)));
    enlarge(null);
    asked = "";
  }
  seen = marks;
  await Promise.all(tiles.map((tile, index) => showPicture(tile, parts.get(index))));
  tiles.forEach((tile, index) => showFigures(tile, sources[index]));
  const live = sources.filter(({ state }) => state === "live").length;
  setText(summary, sources.length ? `${live} of ${sources.length} live` : "Starting");
  document.body.classList.remove("offline");
}

async function watch() {
  for (;;) {
    await new Promise(requestAnimationFrame); // never comes in a hidden tab, which so costs nothing
    try {
      await showNextView();
    } catch {
      document.body.classList.add("offline");
      setText(summary, "Boxtrail has stopped or cannot be reached. Trying again.");
      tiles.forEach((tile) => showState(tile, "unknown"));
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

addEventListener("resize", arrange);
addEventListener("keydown", ({ key }) => key === "Escape" && enlarge(null));
watch();
