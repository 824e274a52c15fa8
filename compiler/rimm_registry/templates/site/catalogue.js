"use strict";

const MATCHES_SHOWN = 5;

// A catalogue inside its registry's folder can tell the registry's address from its own.
for (const place of document.querySelectorAll("[data-registry]")) {
  const address = new URL(place.dataset.registry, location.href).href.replace(/\/$/, "");
  const isOneWord = /^[\w%+,./:=@-]+$/.test(address);
  place.textContent = isOneWord ? address : `'${address.replaceAll("'", "%27")}'`;
}

const query = document.getElementById("query");
if (query) {
  const stable = document.getElementById("stable");
  const packs = [...document.querySelectorAll("#packs > li")].map((item) => ({
    item,
    text: item.textContent.toLowerCase(),
    terms: JSON.parse(item.dataset.terms),
    lowerTerms: JSON.parse(item.dataset.terms).join("\n").toLowerCase(),
  }));

  /** Names the tags, Checks and symbols that matched, since the list shows none of them. */
  const explain = ({ item, text, terms }, words) => {
    const hidden = words.filter((word) => !text.includes(word));
    const found = terms.filter((term) => hidden.some((word) => term.toLowerCase().includes(word)));
    const more = found.length > MATCHES_SHOWN ? ` and ${found.length - MATCHES_SHOWN} more` : "";
    const list = `Has ${found.slice(0, MATCHES_SHOWN).join(", ")}${more}`;
    item.querySelector(".matches").textContent = found.length ? list : "";
  };

  const filter = () => {
    const words = query.value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const pack of packs) {
      const mature = !stable.checked || pack.item.dataset.maturity === "stable";
      const has = (word) => pack.text.includes(word) || pack.lowerTerms.includes(word);
      pack.item.hidden = !(mature && words.every(has));
      if (pack.item.hidden) continue;
      shown += 1;
      explain(pack, words);
    }
    document.getElementById("count").textContent = `${shown} of ${packs.length}`;
  };

  // The search lives in the address, so that Back returns to it and a link can share it.
  const search = () => {
    const address = new URL(location.href);
    const wanted = Object.entries({ q: query.value, stable: stable.checked ? "1" : "" });
    address.search = new URLSearchParams(wanted.filter(([, value]) => value)).toString();
    filter();
    history.replaceState(null, "", address);
  };

  const asked = new URLSearchParams(location.search);
  query.value = asked.get("q") ?? "";
  stable.checked = asked.has("stable");
  query.addEventListener("input", search);
  stable.addEventListener("change", search);
  filter();
}
