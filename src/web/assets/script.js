// Every page works without this. It keeps pages up to date, carries searches on, and shows a form's error in place.
"use strict";

const UPDATE_MILLIS = 2000;
const SLICE_JOBS = 50000;
const PAGE_ROWS = 50;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id, root = document) => root.getElementById(id);

// Gives the parsed page, or throws its problem.
async function load(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("the dashboard's server does not answer.");
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(byId("problem", page)?.textContent ?? response.statusText);
  return { page, url: response.url };
}

function showOffline(message) {
  byId("offline").hidden = !message;
  byId("offline").textContent = message ? `This page is out of date: ${message}` : "";
}

// Live updates

let isPointerDown = false;
addEventListener("pointerdown", () => (isPointerDown = true));
for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (isPointerDown = false));

function isInUse(region) {
  const text = getSelection();
  const hasSelectedText = !text.isCollapsed && text.containsNode(region, true);
  return isPointerDown || hasSelectedText || region.querySelector("input:checked:not(#all), [role=alert], [aria-busy]");
}

// What finds an element again in the next version of its region.
function identity(element) {
  const fields = element.form && element.tagName === "BUTTON" ? [...new FormData(element.form).values()] : [];
  return [element.tagName, element.id, element.getAttribute("href"), element.getAttribute("value"), ...fields].join("\n");
}

function replace(region, fresh) {
  if (region.isEqualNode(fresh)) return;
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

async function update() {
  if (!document.hidden) {
    try {
      const { page } = await load(location.href);
      for (const region of all("[data-live]")) {
        const fresh = byId(region.id, page);
        if (fresh && !isInUse(region)) replace(region, fresh);
      }
      showOffline("");
    } catch (error) {
      showOffline(error.message);
    }
  }
  setTimeout(update, UPDATE_MILLIS);
}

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
  if (!fresh) return byId("tail").replaceWith(byId("tail", page));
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
    location.assign(url);
  } catch (error) {
    const alert = Object.assign(document.createElement("p"), { className: "notice bad", role: "alert" });
    alert.textContent = error.message;
    form.append(alert);
    form.ariaBusy = null;
  }
});

addEventListener("click", (event) => {
  // The second click of a pair may already meet the next page, and another button there.
  if (event.detail > 1 && event.target.matches("form[method=post] button")) event.preventDefault();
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
if (address.searchParams.has("notice")) {
  // A change that leads back to its page leaves that where it was.
  scrollTo(0, Number(address.searchParams.get("scroll")));
  for (const name of ["notice", "unchanged", "signature", "scroll"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}
if (document.querySelector("[data-live]")) setTimeout(update, UPDATE_MILLIS);
carrySearchOn();
