"""The far host. It serves the current folder on ports 80 and 443, answers for every name under .test but a few, greets
PostgreSQL's clients, and adds each datagram to the file `heard`."""

import socket
import ssl
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, ThreadingTCPServer, UDPServer


class Files(SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.end_headers()
        self.wfile.write(body.upper())


class Names(BaseRequestHandler):
    def handle(self):
        query, sender = self.request
        with open("heard", "ab") as heard:
            heard.write(query + b"\n")
        question = query[12 : query.find(b"\0", 12) + 5]
        has_answer = question.endswith(b"\x04test\0\0\1\0\1")
        address = socket.inet_aton("10.77.0.2" if question.startswith(b"\3own") else "203.0.113.2")
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + address if has_answer else b""
        head = query[:2] + b"\x81\x80\0\1\0" + bytes([has_answer]) + bytes(4)
        sender.sendto(head + question + answer, self.client_address)


class Database(BaseRequestHandler):
    def handle(self):
        while len(self.request.recv(999)) == 8:
            self.request.sendall(b"N")
        error = b"SFATAL\0Mdatabase-words\0\0"
        self.request.sendall(b"E" + (len(error) + 4).to_bytes(4, "big") + error)


secure = ThreadingHTTPServer(("", 443), Files)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("host.pem", "host.key")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
datagrams = [UDPServer(address, Names) for address in [("10.77.0.2", 53), ("203.0.113.2", 53), ("", 9999)]]
for server in [secure, ThreadingHTTPServer(("", 80), Files), ThreadingTCPServer(("", 5432), Database), *datagrams]:
    threading.Thread(target=server.serve_forever).start()
print("ready", flush=True)
