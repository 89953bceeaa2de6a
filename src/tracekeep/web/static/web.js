// Every page works without scripts. This one has what they share, and rendering.py appends the rest.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const view = () => document.getElementById("view");

// The cookie has taken over, so the token leaves the address bar.
const address = new URL(location);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
