// The page inside an MCP client, as an MCP App: JSON-RPC with the host, by postMessage.
async function connect() {
  const root = document.documentElement, waiting = new Map();
  const post = (message) => parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
  let lastId = 0, mode = "inline";
  const request = (method, params) => new Promise((resolve, reject) => {
    waiting.set(++lastId, { resolve, reject });
    post({ id: lastId, method, params });
  });
  const link = {
    pollMilliseconds: 2000,
    async send(given, changesFiles) {
      const name = changesFiles ? "review_act" : "review_look";
      const result = await request("tools/call", { name, arguments: { request: JSON.stringify(given) } });
      if (result.isError) throw new Error(result.content[0].text);
      return JSON.parse(result.content[0].text);
    },
    // Says whether the host has put it into the conversation. If not, it goes with the agent's next result.
    async tellModel(text) {
      if (!host.hostCapabilities?.message) return false;
      const sent = request("ui/message", { role: "user", content: [{ type: "text", text }] });
      return sent.then((result) => !result?.isError, () => false);
    },
    async expand() {
      mode = (await request("ui/request-display-mode", { mode: mode === "inline" ? "fullscreen" : "inline" })).mode;
    },
  };
  function adopt(context = {}) {
    if (context.theme) root.dataset.theme = context.theme;
    mode = context.displayMode ?? mode;
    if (context.availableDisplayModes?.includes("fullscreen")) document.querySelector("[data-do=expand]").hidden = false;
  }
  addEventListener("message", ({ source, data }) => {
    if (source !== parent || data?.jsonrpc !== "2.0") return;
    if (!data.method) {
      const { resolve, reject } = waiting.get(data.id) ?? {};
      waiting.delete(data.id);
      return data.error ? reject?.(new Error(data.error.message)) : resolve?.(data.result);
    }
    if (data.method === "ui/notifications/host-context-changed") adopt(data.params);
    if (data.method === "ui/notifications/tool-input" && data.params.arguments?.since) {
      link.since = data.params.arguments.since;
      refresh();
    }
    if (data.method === "ui/resource-teardown") link.isClosed = true;
    if (data.id == null) return;
    const isKnown = ["ping", "ui/resource-teardown"].includes(data.method);
    post({ id: data.id, ...(isKnown ? { result: {} } : { error: { code: -32601, message: "Method not found" } }) });
  });
  const host = await request("ui/initialize", {
    protocolVersion: "2026-01-26",
    appInfo: { name: "agent-workspace-mcp", version: root.dataset.version },
    appCapabilities: { availableDisplayModes: ["inline", "fullscreen"] },
  });
  adopt(host.hostContext);
  post({ method: "ui/notifications/initialized", params: {} });
  // The frame grows with the page, up to a height that leaves room for the conversation.
  new ResizeObserver(() => {
    post({ method: "ui/notifications/size-changed", params: { height: Math.min(document.body.offsetHeight, 720) } });
  }).observe(document.body);
  return link;
}
