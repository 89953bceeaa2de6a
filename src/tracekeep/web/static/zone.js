// Tells the server the browser's time zone, so that days and filters agree with the times shown.
// It runs before the page is drawn, and asks for it again only when the zone is news to the server.
"use strict";

{
  const cookie = `tracekeep-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const isSet = () => document.cookie.split("; ").includes(cookie);
  if (!isSet()) {
    document.cookie = `${cookie}; Path=/; Max-Age=31536000; SameSite=Lax`;
    if (isSet()) location.reload();
  }
}
