// Starts Swagger UI under whatever path prefix this page has, with example ids that are unused.

// An order's id and a payment's reference can each be used only once. So every visit adds a mark
// to those in the examples, which also keeps the examples away from a shop's real orders.
const EXAMPLE_ID = /"((?:order|txn|checkout)-\d{4})"/g;
const mark = `-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

const text = await (await fetch("openapi.json")).text();
const spec = JSON.parse(text.replace(EXAMPLE_ID, `"$1${mark}"`));
// With no server named, Execute would send the key to the root of the host.
spec.servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];

SwaggerUIBundle({
  spec,
  dom_id: "#docs",
  deepLinking: true,
  tryItOutEnabled: true,
  validatorUrl: null,
});
