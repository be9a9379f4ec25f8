// An OpenID Connect provider on loopback. It prints its issuer, and takes Talon's public URL and the
// client's secret as arguments. A sign-in needs only an account's name, in `login_hint` or in a form.
//
// A POST to /control changes it:
//   account=NAME&groups=A&groups=B  adds an account, or changes its groups
//   remove=NAME                     removes one
//   rotate=now                      replaces the signing key, and withdraws the old one
//   fault=KIND                      spoils the ID tokens of later sign-ins

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";

import Provider from "oidc-provider";

const [publicUrl, clientSecret] = process.argv.slice(2);
/** @type {Map<string, string[]>} */
const groupsOf = new Map();
let fault = "";
let lastGoodToken = "";

const server = createServer();
await new Promise((resolve) => server.listen(0, "127.0.0.1", () => resolve(undefined)));
const address = /** @type {import("node:net").AddressInfo} */ (server.address());
const issuer = `http://127.0.0.1:${address.port}`;
let provider = withNewKey();
let retired = provider;

/**
 * Instances share their storage, so a new one is the same provider after a rotation.
 * @returns {Provider}
 */
function withNewKey() {
  const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const client = {
    client_secret: clientSecret,
    redirect_uris: [`${publicUrl}/console/sso/callback`],
    grant_types: ["authorization_code", "refresh_token"],
  };
  const made = new Provider(issuer, {
    clients: [
      { ...client, client_id: "talon" },
      { ...client, client_id: "another" },
    ],
    jwks: { keys: [{ ...privateKey.export({ format: "jwk" }), kid: randomUUID() }] },
    cookies: { keys: ["the key of the provider's cookies"] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    rotateRefreshToken: true,
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, RefreshToken: 600, Session: 600 },
    findAccount(_context, id) {
      const groups = groupsOf.get(id);
      const claims = () => ({ sub: id, email: `${id}@example.com`, email_verified: true, groups });
      return groups && { accountId: id, claims };
    },
  });
  made.use(async (context, next) => {
    await next();
    if (context.oidc?.params?.grant_type === "authorization_code" && context.body.id_token) {
      context.body.id_token = await spoiled(context.body.id_token);
    }
  });
  return made;
}

/**
 * @param {string} good
 * @returns {Promise<string>}
 */
async function spoiled(good) {
  const payload = good.split(".")[1];
  const { sub, nonce } = JSON.parse(Buffer.from(payload, "base64url").toString());
  /** @type {(signer: Provider, clientId: string, seconds: number) => Promise<string>} */
  const issue = async (signer, clientId, seconds) => {
    const token = new signer.IdToken({}, { client: await signer.Client.find(clientId) });
    token.set("sub", sub);
    token.set("nonce", nonce);
    return token.issue({ use: "idtoken", expiresAt: Math.floor(Date.now() / 1000) + seconds });
  };
  switch (fault) {
    case "expired":
      return issue(provider, "talon", -60);
    case "wrong_audience":
      return issue(provider, "another", 600);
    case "retired_key":
      return issue(retired, "talon", 600);
    case "replayed":
      return lastGoodToken;
    case "unsigned":
      return `${Buffer.from('{"alg":"none"}').toString("base64url")}.${payload}.`;
    default:
      lastGoodToken = good;
      return good;
  }
}

/**
 * @param {URLSearchParams} query
 * @returns {void}
 */
function control(query) {
  const account = query.get("account");
  if (account) groupsOf.set(account, query.getAll("groups"));
  groupsOf.delete(query.get("remove") ?? "");
  fault = query.get("fault") ?? fault;
  if (query.has("rotate")) {
    retired = provider;
    provider = withNewKey();
  }
}

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @param {URLSearchParams} query
 * @returns {Promise<void>}
 */
async function interact(request, response, query) {
  const { params } = await provider.interactionDetails(request, response);
  const accountId = query.get("account") ?? params.login_hint;
  if (typeof accountId !== "string") {
    response.setHeader("content-type", "text/html");
    response.end('<link rel="icon" href="data:,"><form><label>Account <input name="account"></label></form>');
    return;
  }
  const grant = new provider.Grant({ accountId, clientId: "talon" });
  grant.addOIDCScope(String(params.scope));
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "/", issuer);
  if (pathname === "/control") {
    control(searchParams);
    response.writeHead(204).end();
  } else if (pathname.startsWith("/interaction/")) {
    await interact(request, response, searchParams);
  } else {
    await provider.callback()(request, response);
  }
});
console.log(issuer);
