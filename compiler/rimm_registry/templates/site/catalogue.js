"use strict";

// A catalogue inside its registry's folder can tell the registry's address from its own.
for (const place of document.querySelectorAll("[data-registry]")) {
  place.textContent = new URL(place.dataset.registry, location.href).href.replace(/\/$/, "");
}

const query = document.getElementById("query");
if (query) {
  const stable = document.getElementById("stable");
  const packs = [...document.querySelectorAll("#packs > li")].map((item) => ({
    item,
    text: item.textContent.toLowerCase(),
  }));
  const filter = () => {
    const words = query.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { item, text } of packs) {
      const mature = !stable.checked || item.dataset.maturity === "stable";
      item.hidden = !(mature && words.every((word) => text.includes(word)));
      shown += !item.hidden;
    }
    document.getElementById("count").textContent = `${shown} of ${packs.length}`;
  };
  query.value ||= new URLSearchParams(location.search).get("q") ?? "";
  query.addEventListener("input", filter);
  stable.addEventListener("change", filter);
  filter();
}
