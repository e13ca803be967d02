/** JSON in the browser's storage, kept apart for each service that shares this origin. */

const PREFIX = `treadle:${location.pathname}:`;

/** Storage may be full or forbidden. The console then works on, and only forgets at a reload. */
function quietly(action) {
  try {
    return action();
  } catch {
    return undefined;
  }
}

function store(area) {
  let isClosed = false;
  const write = (key, value) => (value ? area().setItem(key, JSON.stringify(value)) : area().removeItem(key));
  const ownKeys = () => Object.keys(area()).filter((key) => key.startsWith(PREFIX));
  return {
    get: (name) => quietly(() => JSON.parse(area().getItem(PREFIX + name))),
    set: (name, value) => isClosed || quietly(() => write(PREFIX + name, value)),
    clear: () => quietly(() => ownKeys().forEach((key) => write(key))),
    close: () => (isClosed = true),
  };
}

export const tabStore = store(() => sessionStorage);
export const deviceStore = store(() => localStorage);
