"""Serves the current folder on the far host: HTTP on port 80, and HTTPS on 443 with the certificate beside it."""

import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

plain = ThreadingHTTPServer(("", 80), SimpleHTTPRequestHandler)
secure = ThreadingHTTPServer(("", 443), SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("host.pem", "host.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever, daemon=True).start()
print("ready", flush=True)
plain.serve_forever()
