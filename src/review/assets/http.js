// The page in a browser. The token goes in a header: a cookie would also be sent to the agent's own servers.
async function connect() {
  const token = new URLSearchParams(location.search).get("token");
  async function send(request, changesFiles) {
    const response = await fetch(changesFiles ? "/act" : "/look", {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${token}` },
      body: JSON.stringify(request),
    }).catch(() => {
      throw new Error("The review has been closed. Run `agent-workspace-mcp review` to open another.");
    });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  }
  const offer = () => (one("[data-do=notify]").hidden = globalThis.Notification?.permission !== "default");
  offer();
  return {
    send,
    pollMilliseconds: 700,
    askToNotify: () => Notification.requestPermission().then(offer),
    notify(title, body) {
      if (globalThis.Notification?.permission === "granted") new Notification(title, { body }).onclick = () => focus();
    },
  };
}
