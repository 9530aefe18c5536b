// Points pi at the proxies of one `ctxfold run`, which adds `settings` to this file.
export default function (pi) {
  if (settings.recall) pi.registerMcpServer?.("ctxfold", settings.recall);

  // By now other extensions have had their say. If one has moved a provider, or a model has an
  // address of its own, the proxy would send its key to the wrong place.
  pi.on("session_start", (_event, context) => {
    const bare = (url) => url?.replace(/\/+$/, "");
    for (const { provider, expected, baseUrl } of settings.routes) {
      const models = context.modelRegistry.getAll().filter((model) => model.provider === provider);
      if (models.every((model) => bare(model.baseUrl) === bare(expected))) {
        pi.registerProvider(provider, { baseUrl });
      }
    }
  });
}
