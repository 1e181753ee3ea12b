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
  // The last version stays, since a page that is open or loading may still ask for its files.
  await Promise.all([...outdated.slice(0, -1).map((name) => caches.delete(name)), self.clients.claim()]);
}

/** The cache comes first: a stalled network would keep the screen blank. A new version shows at the next start. */
async function respond(request: Request): Promise<Response> {
  // An asset's name has a hash of its content, so any version's copy will do.
  const isAsset = request.url.startsWith(`${self.registration.scope}assets/`);
  const options = { ignoreSearch: true, ignoreVary: true, ...(isAsset ? {} : { cacheName }) };
  return (await caches.match(request, options)) ?? fetch(request);
}

self.addEventListener("install", (event) => event.waitUntil(install()));
self.addEventListener("activate", (event) => event.waitUntil(activate()));
self.addEventListener("fetch", (event) => {
  if (event.request.method === "GET") event.respondWith(respond(event.request));
});

export {};
