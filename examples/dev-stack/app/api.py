"""POST /jobs queues its body as a job, and GET /jobs lists them all."""

import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import tinypg


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/health":
            self.answer("SELECT 'true'")
        elif self.path == "/jobs":
            self.answer("SELECT coalesce(jsonb_agg(jobs ORDER BY id), '[]') FROM jobs")
        else:
            self.send_error(404)

    def do_POST(self):
        if self.path != "/jobs":
            return self.send_error(404)
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        return self.answer("INSERT INTO jobs (text) VALUES (:'text') RETURNING id", text=text)

    def answer(self, sql, **values):
        try:
            [row] = tinypg.query(sql, **values)
        except tinypg.Error as error:
            print(error)
            self.send_error(503, "The database is unavailable")
        else:
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(f"{row}\n".encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["API_PORT"])), Handler).serve_forever()
