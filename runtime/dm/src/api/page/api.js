// Asks the daemon. Whatever goes wrong becomes a Failure, which says why and what to do.

const PATIENCE_S = 8;
/** What a chat or a word processor puts around a token. No token has any of these. */
const WRAPPING = /^[\s\p{Cf}\p{Pi}\p{Pf}„‚]+|[\s\p{Cf}\p{Pi}\p{Pf}„‚]+$/gu;
const WHERE_THE_TOKEN_IS =
  "The token is on the daemon's host, in the file “token” in its state folder " +
  "(rimmd.state/token for rimmd.toml), or in the config's token_file. " +
  "Paste it into the Token field at the top of this page.";
const IS_IT_RUNNING =
  "Check that rimmd is running, and that your tunnel or proxy to it is up. " +
  "While the daemon is stopped, it measures nothing.";

export class Failure extends Error {
  /** @param {string} cause @param {string} cure @param {boolean} ofToken */
  constructor(cause, cure, ofToken = false) {
    super(cause);
    this.cure = cure;
    this.ofToken = ofToken;
  }
}

/** @param {string} typed @returns {Record<string, string>} */
function authorization(typed) {
  const token = typed.replace(WRAPPING, "");
  if (!token) return {};
  const stray = token.match(/[^!-~]/u)?.[0].codePointAt(0);
  if (stray !== undefined) {
    const code = stray.toString(16).toUpperCase().padStart(4, "0");
    const cause = `The token has a space or a special character in it (U+${code}), so it is wrong.`;
    throw new Failure(cause, WHERE_THE_TOKEN_IS, true);
  }
  if (!isSecureContext) {
    throw new Failure(
      "The token is sent only over https or to localhost.",
      "Put a TLS proxy in front of the daemon, or forward its port with SSH.",
    );
  }
  return { authorization: `Bearer ${token}` };
}

/** @param {string} path @param {RequestInit} options */
async function exchange(path, options) {
  const signal = AbortSignal.timeout(PATIENCE_S * 1000);
  try {
    const response = await fetch(path, { ...options, signal });
    return { status: response.status, text: await response.text() };
  } catch {
    const cause = signal.aborted ? `gave no answer in ${PATIENCE_S} s` : "cannot be reached";
    throw new Failure(`The daemon ${cause}.`, IS_IT_RUNNING);
  }
}

/** @param {string} text */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/**
 * @param {string} token As it was typed.
 * @param {string} path
 * @param {object} [body] With one, the request is a POST.
 * @returns {Promise<any>}
 */
export async function ask(token, path, body) {
  const headers = { ...authorization(token), "content-type": "application/json" };
  const post = body && { method: "POST", body: JSON.stringify(body) };
  const { status, text } = await exchange(path, { headers, ...post });
  if (status === 401) {
    const cause = token
      ? "The daemon does not accept this token."
      : "This needs the daemon's token.";
    throw new Failure(cause, WHERE_THE_TOKEN_IS, true);
  }
  const answer = parsed(text);
  if (answer?.error?.cause) {
    throw new Failure(`The daemon says: ${answer.error.cause}.`, answer.error.cure);
  }
  if (status !== 200 || !answer) {
    const cause = `Something other than the daemon answered, with HTTP status ${status}.`;
    throw new Failure(cause, IS_IT_RUNNING);
  }
  return answer;
}
