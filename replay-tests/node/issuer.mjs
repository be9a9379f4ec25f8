// An OAuth issuer on loopback, built with oidc-provider. It prints its URL.
//
// It has one client for each way of sending the secret. A token is for the resource that the request
// names, and lasts 4 seconds.

import { createServer } from "node:http";

import Provider from "oidc-provider";

/** @import { AddressInfo } from "node:net" */
/** @import { ClientAuthMethod, ClientMetadata } from "oidc-provider" */

const TOKEN_SECONDS = 4;

/**
 * The id and the secret have characters that must be encoded.
 * @param {ClientAuthMethod} method
 * @returns {ClientMetadata}
 */
function client(method) {
  return {
    client_id: `talon:${method}`,
    client_secret: "a+b/c=d%e:f",
    token_endpoint_auth_method: method,
    grant_types: ["client_credentials"],
    response_types: [],
    redirect_uris: [],
  };
}

const listener = createServer();
listener.listen(0, "127.0.0.1", () => {
  const address = /** @type {AddressInfo} */ (listener.address());
  const url = `http://127.0.0.1:${address.port}`;
  const provider = new Provider(url, {
    clients: [client("client_secret_basic"), client("client_secret_post")],
    ttl: { ClientCredentials: TOKEN_SECONDS },
    features: {
      clientCredentials: { enabled: true },
      devInteractions: { enabled: false },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({
          audience,
          scope: "tickets",
          accessTokenFormat: "jwt",
        }),
      },
    },
  });
  listener.on("request", provider.callback());
  console.log(url);
});
