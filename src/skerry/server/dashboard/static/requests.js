export const sleep = (seconds) => new Promise((wake) => setTimeout(wake, seconds * 1000));

/** Resolves at once if the tab is in view, else when it comes back or the seconds have passed. */
export function inView(seconds) {
  if (!document.hidden) return;
  return new Promise((wake) => {
    document.addEventListener("visibilitychange", wake, { once: true });
    if (seconds) setTimeout(wake, seconds * 1000);
  });
}

/** Throws an error whose message is for people. */
export async function ask(url, { headers, ...options } = {}) {
  let reply;
  try {
    reply = await fetch(url, { ...options, headers: { "Skerry-Script": "1", ...headers } });
  } catch {
    throw new Error("the server does not answer");
  }
  if (reply.status === 401) location.reload();
  if (reply.ok) return reply;
  const problem = await reply.json().catch(() => ({}));
  throw new Error(problem.error ?? `the server answered ${reply.status}`);
}
