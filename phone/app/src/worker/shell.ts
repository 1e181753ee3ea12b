// The service worker that keeps the app's own files, so that it opens with no network.

declare const self: ServiceWorkerGlobalScope;
/** The build prepends this constant. */
declare const SHELL: { version: string; files: string[] };

// Caches belong to the origin, which may hold other apps.
const cachePrefix = `mship ${self.registration.scope} `;
const cacheName = cachePrefix + SHELL.version;

async function install(): Promise<void> {
  await (
    await caches.open(cacheName)
  ).addAll(SHELL.files.map((file) => new Request(file, { cache: "no-cache" })));
  await self.skipWaiting();
}

async function activate(): Promise<void> {
  const outdated = (await caches.keys()).filter((name) => name.startsWith(cachePrefix) && name !== cacheName);
  await Promise.all([...outdated.map((name) => caches.delete(name)), self.clients.claim()]);
}

/** The cache comes first: a stalled network would keep the screen blank. A new version shows at the next start. */
async function respond(request: Request): Promise<Response> {
  return (await caches.match(request, { cacheName, ignoreSearch: true, ignoreVary: true })) ?? fetch(request);
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(respond(event.request));
});

export {};
