// Every page works without this. It keeps pages up to date, carries searches on, and shows a form's error in place.
"use strict";

const UPDATE_MILLIS = 2000;
// A page says that it is out of date once an answer is this late, and gives that request up after the longer time.
const LATE_MILLIS = 4000;
const GIVE_UP_MILLIS = 30000;
const SLICE_JOBS = 50000;
const PAGE_ROWS = 50;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id, root = document) => root.getElementById(id);

// Gives the parsed page, or throws its problem.
async function load(url, options) {
  const unanswered = () => {
    throw new Error("the dashboard's server does not answer.");
  };
  const late = setTimeout(showOffline, LATE_MILLIS, "the dashboard's server, or the store's owner, is slow to answer.");
  try {
    const response = await fetch(url, options).catch(unanswered);
    const page = new DOMParser().parseFromString(await response.text().catch(unanswered), "text/html");
    if (!response.ok) throw new Error(byId("problem", page)?.textContent ?? `the server answers with status ${response.status}.`);
    showOffline("");
    return { page, url: response.url };
  } finally {
    clearTimeout(late);
  }
}

function showOffline(message) {
  if (!byId("offline")) return;
  byId("offline").hidden = !message;
  byId("offline").textContent = message ? `This page is out of date: ${message}` : "";
}

// Live updates

let isPointerDown = false;
addEventListener("pointerdown", () => (isPointerDown = true));
for (const end of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(end, () => (isPointerDown = false));

const FIELDS = "input:not([type=hidden], #all), textarea, select";
const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);

function isEdited(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  if (!field.options) return field.value !== field.defaultValue;
  return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
}

function isInUse(region) {
  const text = getSelection();
  const hasSelectedText = !text.isCollapsed && text.containsNode(region, true);
  const isTypedIn = all(FIELDS, region).some((field) => isEdited(field) || (field === document.activeElement && field.type !== "checkbox"));
  return hasSelectedText || isTypedIn || region.querySelector("[aria-busy]");
}

// What finds an element again in the next version of its region.
function identity(element) {
  const fields = element.form && element.tagName === "BUTTON" ? [...new FormData(element.form).values()] : [];
  return [element.tagName, element.id, element.getAttribute("href"), element.getAttribute("value"), ...fields].join("\n");
}

function replace(region, fresh) {
  const focused = region.contains(document.activeElement) && identity(document.activeElement);
  const successor = focused && all("a, button, input, [tabindex]", fresh).find((other) => identity(other) === focused);
  const scrollable = (root) => [root, ...all("pre, .graph, .flush, .states", root)];
  const offsets = scrollable(region).map((element) => [element.scrollLeft, element.scrollTop]);
  region.replaceWith(fresh);
  scrollable(fresh).forEach((element, index) => offsets[index] && element.scrollTo(...offsets[index]));
  // Someone on the keyboard must not lose their place.
  if (focused && !successor) fresh.tabIndex = -1;
  if (focused) (successor ?? fresh).focus({ preventScroll: true });
}

let nextUpdate = null;

async function update() {
  nextUpdate = null;
  if (!document.hidden) {
    try {
      const { page } = await load(location.href, { signal: AbortSignal.timeout(GIVE_UP_MILLIS) });
      const changed = all("[data-live]")
        .map((region) => [region, byId(region.id, page)])
        .filter(([region, fresh]) => fresh && !region.isEqualNode(fresh));
      byId("held").hidden = !changed.some(([region]) => isInUse(region));
      // A click must end on the element that it began on.
      for (const [region, fresh] of changed.filter(([region]) => !isInUse(region) && !(isPointerDown && region.matches(":hover")))) {
        const beginsSearch = fresh.querySelector("#continue");
        replace(region, fresh);
        if (beginsSearch) carrySearchOn();
      }
    } catch (error) {
      showOffline(error.message);
    }
  }
  nextUpdate = setTimeout(update, UPDATE_MILLIS);
}

// A page that was hidden has not been updated.
document.addEventListener("visibilitychange", () => {
  if (nextUpdate === null) return;
  clearTimeout(nextUpdate);
  update();
});

// Searches

let search = null;

function showSearching() {
  if (!byId("continue")) return;
  byId("continue").hidden = Boolean(search);
  byId("stop").hidden = !search;
}

async function carrySearchOn() {
  const { signal } = (search = new AbortController());
  try {
    while (byId("continue")) {
      showSearching();
      const url = new URL(byId("continue").href);
      url.searchParams.set("slice", SLICE_JOBS);
      if (byId("jobs")) url.searchParams.set("rows", PAGE_ROWS - all("#jobs tbody tr").length);
      takeSlice((await load(url, { signal })).page);
    }
  } catch (error) {
    if (!signal.aborted) showOffline(error.message);
  }
  search = null;
  showSearching();
}

function takeSlice(page) {
  const rows = document.querySelector("#jobs tbody");
  rows?.append(...all("#jobs tbody tr", page));
  if (rows?.children.length) {
    rows.parentElement.hidden = false;
    all("#tail .empty", page).forEach((note) => note.remove());
  }
  // The Stop button stays the same element, so that a click or the focus is not lost between two slices.
  const [shown, fresh] = [document, page].map((root) => root.querySelector(".searching"));
  if (!fresh) return ["top", "tail"].forEach((id) => byId(id)?.replaceWith(byId(id, page)));
  for (const part of ["progress", "span", "#continue"]) shown.querySelector(part).replaceWith(fresh.querySelector(part));
}

// Selecting jobs

function showSelection() {
  if (!byId("picked")) return;
  const picked = all("input[name=id]:checked").length;
  const isAll = byId("matching").checked;
  byId("picked").textContent = isAll ? "Rows that are not ticked count too" : picked ? `${picked} selected; the list holds still` : "";
  if (byId("all") && !picked) byId("all").checked = false;
  all(".toolbar button").forEach((button) => (button.disabled = !picked && !isAll));
}

addEventListener("change", ({ target }) => {
  if (target.id === "all") all("input[type=checkbox][name=id]").forEach((box) => (box.checked = target.checked));
  showSelection();
});

// Forms

// What is typed into a page's forms outlasts the saving of one of them, and the question before that.
const pageKey = () => `typed ${location.pathname} ${new URLSearchParams(location.search).get("queue")}`;
const fieldKey = (field) => `${[...document.forms].filter(isFilledIn).indexOf(field.form)} ${field.name}`;
const isFilledIn = (form) => form.querySelector(".fields");
const typedFields = () => all(FIELDS).filter((field) => field.form && isFilledIn(field.form));

function keepTyping(submitted) {
  const typed = typedFields().filter(isEdited);
  const entries = typed.map((field) => [fieldKey(field), { value: valueOf(field), isSubmitted: field.form === submitted }]);
  if (typed.length) sessionStorage.setItem("typed", JSON.stringify({ page: pageKey(), fields: Object.fromEntries(entries) }));
}

function restoreTyping(wasSaved) {
  if (location.pathname.endsWith("/confirm")) return;
  const kept = JSON.parse(sessionStorage.getItem("typed"));
  sessionStorage.removeItem("typed");
  if (kept?.page !== pageKey()) return;
  for (const field of typedFields()) {
    const entry = kept.fields[fieldKey(field)];
    if (entry && !(entry.isSubmitted && wasSaved)) field[field.type === "checkbox" ? "checked" : "value"] = entry.value;
  }
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.ariaBusy || event.submitter?.formMethod === "dialog") return;
  const body = new URLSearchParams(new FormData(form, event.submitter));
  const request = form.method === "post" ? ["act", { method: "POST", body }] : [`${form.getAttribute("action")}?${body}`];
  all("[role=alert], #notice").forEach((notice) => notice.remove());
  form.ariaBusy = "true";
  try {
    const url = new URL((await load(...request)).url);
    if (form.method === "post" && url.pathname === location.pathname) url.searchParams.set("scroll", scrollY);
    keepTyping(form);
    location.assign(url);
  } catch (error) {
    const alert = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
    alert.textContent = error.message[0].toUpperCase() + error.message.slice(1);
    // Outside the form, so that the part of the page around that goes on updating.
    document.body.append(alert);
    form.ariaBusy = null;
  }
});

addEventListener("click", (event) => {
  // The second click of a pair may already meet the next page, and another button there.
  if (event.detail > 1 && event.target.matches("form[method=post] button")) event.preventDefault();
  if (event.target.matches("[role=alert]")) event.target.remove();
  if (event.target.id === "stop") search?.abort();
  if (event.target.id === "continue") {
    event.preventDefault();
    carrySearchOn();
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "/" && !event.target.matches("input:not([type=checkbox]), textarea, select")) {
    event.preventDefault();
    (document.querySelector("main [role=search] input:not([type=hidden])") ?? byId("find"))?.focus();
  }
});

addEventListener("pageshow", () => {
  all("[aria-busy]").forEach((form) => (form.ariaBusy = null));
  showSelection();
});

// A reload or a bookmark must not tell of the same change again.
const address = new URL(location.href);
restoreTyping(address.searchParams.has("notice"));
// On a phone, the results of a search lie below its form.
if (document.querySelector("#selection .as-found")?.getBoundingClientRect().top > innerHeight - 100) byId("selection").scrollIntoView();
if (address.searchParams.has("notice")) {
  // A change that leads back to its page leaves that where it was.
  scrollTo(0, Number(address.searchParams.get("scroll")));
  for (const name of ["notice", "unchanged", "signature", "scroll"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}
if (document.querySelector("[data-live]")) nextUpdate = setTimeout(update, UPDATE_MILLIS);
carrySearchOn();
