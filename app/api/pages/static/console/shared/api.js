// Calling the public API. The browser adds the session's cookie.

import { inPlainWords } from "./refusals.js";

const PATIENCE_SECONDS = 5;

/** Its message is for people. With no answer at all, `status` is 0. */
export class Failure extends Error {
  constructor(status, message, code) {
    super(message);
    this.status = status;
    this.code = code;
  }

  /** A refused request has stored nothing. After any other failure, nobody knows. */
  get refused() {
    return this.status >= 400 && this.status < 500;
  }
}

/** A reviver for sums and metadata, which may hold numbers that a double would round. */
export const exactNumbers = (_, value, context) =>
  typeof value === "number" && context && context.source !== String(value)
    ? JSON.rawJSON(context.source)
    : value;

/** Give the answer's JSON. `wasDone` marks the repeat of a write. */
export async function call(path, { reviver, ...options } = {}) {
  const { response, content } = await exchange(path, options);
  const body = parsed(await content.text(), reviver);
  if (response.ok && body) return { ...body, wasDone: response.headers.has("Idempotent-Replayed") };
  const foreign = `Something in front of the API answered instead, with HTTP ${response.status}.`;
  throw new Failure(response.status, body?.code ? inPlainWords(body) : foreign, body?.code);
}

/** Paths are relative to the page, so that they work behind any prefix. */
async function exchange(path, { method = "GET", query = {}, body, key, patience = PATIENCE_SECONDS }) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  const silence = new AbortController();
  let timer;
  // Counted from the last byte, so that a long answer is not cut off.
  const keepWaiting = () => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), patience * 1000);
  };
  try {
    keepWaiting();
    const response = await fetch(`v1/${path}${search.size ? `?${search}` : ""}`, {
      method,
      headers: {
        "orderclock-console": "1", // the cookie counts only with this, which no other site can send
        ...(key && { Authorization: `Bearer ${key}` }),
        ...(body && { "Content-Type": "application/json" }),
      },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: silence.signal,
    });
    const [reader, chunks] = [response.body.getReader(), []];
    for (let read; !(read = await reader.read()).done; keepWaiting()) chunks.push(read.value);
    return { response, content: new Blob(chunks) };
  } catch {
    const silent = `The API did not answer within ${patience} seconds.`;
    throw new Failure(0, silence.signal.aborted ? silent : "The API can't be reached.");
  } finally {
    clearTimeout(timer);
  }
}

function parsed(text, reviver) {
  try {
    return JSON.parse(text, reviver);
  } catch {
    return null;
  }
}
