// The entry point: opens the store, and binds keys and buttons to the desk.
const REPEATABLE_KEYS = ["arrowdown", "arrowup", "home", "end"];
const MIN_VISIBLE_PIXELS = 40;
const MAX_LABEL_LINE_PIXELS = 190;

const embeddedQueue = JSON.parse(getById("queue").textContent);
const store = await openStore(embeddedQueue);
const desk = new Desk(store, embeddedQueue.lists);
const { editor } = desk;
const labelInput = getById("label-input");

// Toggles full-window mode, or sets it to `isEnlarged` if that is given.
function toggleEnlarged(isEnlarged) {
  getById("enlarge").ariaPressed = String(getById("desk").classList.toggle("enlarged", isEnlarged));
  desk.focusItem();
}

function submitLabelInput() {
  const message = editor.submitText(labelInput.value);
  getById("field-error").textContent = message ?? "";
  if (message) return labelInput.focus();
  labelInput.value = "";
  getById("desk").focus({ preventScroll: true });
}

// Returns the width in pixels at which `names` need few lines in a button, and break inside no word.
function measureLabelWidth(names) {
  const context = Object.assign(createElement("canvas").getContext("2d"), { font: `600 1rem ${getComputedStyle(document.body).fontFamily}` });
  const measure = (texts) => texts.reduce((width, text) => Math.max(width, context.measureText(text).width), 0);
  return Math.ceil(Math.max(Math.min(measure(names), MAX_LABEL_LINE_PIXELS), measure(names.flatMap((name) => name.split(/\s|(?<=[_/])/)))));
}

function isItemVisible() {
  const { top, bottom } = getById("item-view").getBoundingClientRect();
  return top < innerHeight - MIN_VISIBLE_PIXELS && Math.max(bottom, getById("answers").getBoundingClientRect().bottom) > MIN_VISIBLE_PIXELS;
}

const KEY_HANDLERS = {
  arrowdown: () => desk.moveSelection(1),
  arrowup: () => desk.moveSelection(-1),
  home: () => desk.selectItem(desk.visibleItems[0]),
  end: () => desk.selectItem(desk.visibleItems.at(-1)),
  enter: () => desk.selectedItem && editor.canAccept() && editor.accept(),
  s: () => desk.selectedItem && editor.takeSuggestion(),
  k: () => desk.skipItem(),
  o: () => labelInput.focus(),
  u: () => (desk.undo(), desk.focusItem()),
  e: () => toggleEnlarged(),
  escape: () => toggleEnlarged(false),
  "/": () => getById("search").focus(),
};

function handleFieldKey(key, field) {
  if (key === "enter" && field === labelInput && field.value) submitLabelInput();
  else if (key === "escape" || key === "enter") desk.focusItem();
}

// Keys work wherever the focus is. While the item is outside the viewport, a key scrolls to it and decides nothing.
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isInReview = getById("review").contains(event.target);
  const isCharacter = key.length === 1 && key !== " ";
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("input") || (!isInReview && event.target.matches("select"))) return isInReview && !event.repeat && handleFieldKey(key, event.target);
  if (event.target.matches("button, select, a, summary, .scroll") && !isCharacter && key !== "escape") return; // keep the native behavior
  if (!isItemVisible()) {
    if (!isCharacter || !(key in KEY_HANDLERS || /\d/.test(key))) return;
    event.preventDefault();
    getById("review").scrollIntoView();
    if (!isItemVisible()) getById("desk").scrollIntoView();
    return desk.focusItem();
  }
  // Auto-repeat would decide items before the reviewer sees them.
  if (event.repeat && !REPEATABLE_KEYS.includes(key)) return key === "enter" && event.preventDefault();
  const isConsumed = desk.selectedItem && editor.handleKey(key, event.timeStamp);
  if (!isConsumed) KEY_HANDLERS[key]?.();
  if (isConsumed || key in KEY_HANDLERS) event.preventDefault();
});

function bindButtons(handlers) {
  for (const [id, handler] of Object.entries(handlers)) getById(id).onclick = handler;
}

bindButtons({
  accept: ignoreDoubleClick(KEY_HANDLERS.enter),
  submit: ignoreDoubleClick(submitLabelInput),
  skip: ignoreDoubleClick(KEY_HANDLERS.k),
  undo: ignoreDoubleClick(KEY_HANDLERS.u),
  clear: ignoreDoubleClick(() => desk.clearDecision()),
  enlarge: KEY_HANDLERS.e,
  "previous-page": () => desk.movePage(-1),
  "next-page": () => desk.movePage(1),
});
if (store.isLive) {
  bindButtons({ retry: () => store.retryFailed() });
  addEventListener("beforeunload", (event) => store.decisions.values().some(isUnsaved) && event.preventDefault());
} else {
  bindButtons({
    download: () => (store.downloadCsv(), (getById("rerun").open = true)),
    "keep-earlier": () => store.resolveEarlierRecords(true),
    "ignore-earlier": () => store.resolveEarlierRecords(false),
  });
}
for (const button of document.querySelectorAll(".command button")) button.onclick = () => copyText(button.previousElementSibling, button);
for (const id of ["search", "filter", "sort"]) getById(id).oninput = () => desk.applySearch();
for (const tab of getById("tabs").children) {
  tab.onclick = () => (desk.openList(tab.id), desk.focusItem());
  tab.addEventListener("linkfollowed", () => desk.openList(tab.id));
}
getById("review").addEventListener("linkfollowed", ({ detail }) => desk.openList(detail.items ? "finding-items" : "review-queue", detail.items));
getById("item-view").onclick = (event) => event.target.matches(".picture > img") && ignoreDoubleClick(KEY_HANDLERS.e)(event);
// A click leaves the focus on the desk; on the button, the next Enter would activate that button again.
getById("review").onmousedown = (event) => {
  if (!event.target.closest("button")) return;
  event.preventDefault();
  getById("desk").focus({ preventScroll: true });
};

labelInput.oninput = () => (getById("field-error").textContent = "");
labelInput.addEventListener("focus", () => getById("class-options").append(...editor.classes.map(({ name }) => new Option("", name))), { once: true });
labelInput.placeholder = labelInput.ariaLabel = editor.placeholder;
labelInput.inputMode = editor.inputMode;
getById("submit").textContent = editor.submitCaption;
getById("field").hidden = !editor.hasTextField;
getById("choices").style.setProperty("--label-width", `${measureLabelWidth(editor.classes.map(({ name }) => name))}px`);
getById("keys").prepend(...editor.getKeyHints().map(([keys, action]) => createElement("span", {}, createElement("kbd", {}, keys), ` ${action}`)));

// A reload returns to the open list. Storage may be unavailable, for example in a notebook's iframe.
const sessionKey = `labelkit:list:${location.pathname}:${getById("review").dataset.dataId}`;
let openListArguments = [];
try {
  openListArguments = JSON.parse(sessionStorage.getItem(sessionKey)) ?? [];
  desk.onListOpened = (list) => sessionStorage.setItem(sessionKey, JSON.stringify([list.id, list.name]));
} catch {}
desk.openList(...openListArguments);
if (store.isLive) desk.focusItem();
