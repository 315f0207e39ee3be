import os
import re
import shutil
import socket
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect
from support.node import get, local_node, settled_exams, wait_until

from breastiq.images import read_header

NGINX = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
# Browsers take every name under localhost to loopback.
NAME = "blur.localhost"
PATHS = (
    "/",
    "/exams",
    "/audit",
    "/api/exams",
    "/api/live",
    "/audit.csv",
    "/views.csv",
    "/api/views/1/picture",
)


@pytest.fixture(scope="module")
def node(with_dcmtk, tmp_path_factory):
    with local_node(tmp_path_factory.mktemp("node"), names=[NAME]) as running:
        yield running


def test_loopback_needs_the_token_too(tmp_path):
    with local_node(tmp_path) as node, httpx.Client(base_url=node.url, trust_env=False) as client:
        assert {client.get(path).status_code for path in PATHS} == {401}
        assert {client.get(path, params={"token": "wrong"}).status_code for path in PATHS} == {401}
        assert client.put("/api/views/1/decision", json={"decision": "accepted"}).status_code == 401
        assert client.get("/api/exams", headers={"Authorization": f"Bearer {node.token}"}).is_success


def test_no_digest_of_a_uid_is_served(unit):
    unit.send(whole := unit.expose("A", blurred=True))
    unit.send(unit.truncated(unit.expose("A", "R-CC")))
    assert settled_exams(unit.node)
    served = "".join(get(unit.node, path).text for path in ("/api/exams", "/api/live", "/views.csv"))
    header = read_header(whole)
    assert unit.room in served and not re.search("[0-9a-f]{32}", served)
    assert header.study_uid not in served and header.sop_uid not in served


def test_the_link_lets_a_plain_client_in(node):
    client = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor)
    with client.open(f"{node.url}/audit?token={node.token}") as page:
        assert page.url.rstrip("?") == f"{node.url}/audit"


def test_the_link_or_the_form_lets_a_screen_in_and_keeps_its_room(unit, open_page):
    plain = f"{unit.node.url}/?{httpx.QueryParams(room=unit.room)}"
    page = open_page(unit.link())
    expect(page.locator("#verdict")).to_have_text("Waiting for an image")
    assert page.url == plain

    page = open_page(plain)
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Token").fill("wrong")
    page.get_by_role("button").click()
    expect(page.get_by_role("alert")).to_contain_text("not this node's token")
    page.get_by_label("Token").fill(f" {unit.node.token} ")
    page.get_by_role("button").click()
    expect(page.locator("#room")).to_have_value(unit.room)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def nginx(folder, servers):
    temporary = "".join(
        f"{use}_temp_path {folder};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {temporary} {servers} }}")
    with subprocess.Popen([NGINX, "-e", folder / "errors", "-c", folder / "nginx.conf"]) as process:
        try:
            wait_until(lambda: (folder / "pid").exists() or process.poll() is not None)
            yield
        finally:
            process.kill()


@pytest.mark.skipif(not (NGINX and shutil.which("openssl")), reason="nginx or openssl is not installed")
def test_the_documented_nginx_and_a_bare_proxy_pass(unit, tmp_path, browser):
    manual = (Path(__file__).parents[3] / "docs/node.md").read_text("utf-8")
    (documented,) = re.findall(r"```nginx\n(.*?)```", manual, re.DOTALL)
    port, bare_port = free_port(), free_port()
    here = {"listen 443": f"listen 127.0.0.1:{port}", "/etc/ssl": str(tmp_path), "blur.example.org": NAME}
    for old, new in (here | {"http://127.0.0.1:8080": unit.node.url}).items():
        assert documented.count(old)
        documented = documented.replace(old, new)
    assert documented.count("listen") == 1
    bare = (
        f"listen 127.0.0.1:{bare_port}; location / {{ proxy_http_version 1.1; proxy_pass {unit.node.url}; }}"
    )
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout blur.key -out blur.crt"
    )
    subprocess.run([*request.split(), "-subj", f"/CN={NAME}"], cwd=tmp_path, check=True, capture_output=True)
    unit.send(unit.expose("A", blurred=True))

    with (
        nginx(tmp_path, f"{documented} server {{ {bare} }}"),
        browser.new_context(ignore_https_errors=True) as screen,
    ):
        with httpx.Client(trust_env=False, verify=False) as client:
            for origin in (f"http://127.0.0.1:{bare_port}", f"https://127.0.0.1:{port}"):
                assert {client.get(origin + path).status_code for path in PATHS} == {401}
        page = screen.new_page()
        page.goto(unit.link().replace(unit.node.url, f"https://{NAME}:{port}"))
        page.get_by_role("button", name="Accepted").click()
        expect(page.locator("#verdict")).to_have_text("Settled: L-CC blurred, accepted")
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in screen.cookies()] == [(True, True)]
