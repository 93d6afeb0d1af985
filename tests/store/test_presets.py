import gzip
import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from distgraph.config.compose import compose
from distgraph.config.ingest import IngestConfig
from distgraph.errors import DistgraphError
from distgraph.store.ingest import ingest

TEXT = b"src,dst,time\na,b,1\nb,c,2\n"
JODIE = (
    b"user_id,item_id,timestamp,state_label,comma_separated_list_of_features\n"
    b"1,2,5.0,0,0.1,0.2\n2,1,6.0,1,0.3,0.4\n"
)
RATINGS = b"1,2,-10,1289241911.7\n2,1,4,1289241941.5\n"


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr(name, content)
        files.writestr("notes.txt", "no events")
    return archive.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests += 1
        self.send_response(site.status)
        if site.tells != "nothing":
            self.send_header("Content-Length", len(site.content) + site.missing_bytes)
        if site.tells == "tag":
            self.send_header("ETag", f'"{hash(site.content)}"')
        self.end_headers()
        self.wfile.write(site.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server that answers every path with its `content`, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.content, server.status, server.missing_bytes, server.requests = TEXT, 200, 0, 0
        server.tells = "size"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def preset(name, **options):
    given = {f"data.{key}": value for key, value in options.items()}
    return compose(IngestConfig, "ingest", {"data": name, "store": "unused", **given}).data


@pytest.mark.parametrize(
    ("name", "content", "numbers", "labels"),
    [
        ("uci", gzip.compress(b"1 2 1082040961\n2 1 1082155839\n"), 0, None),
        ("enron", zipped("enron/ml_enron.csv", ",u,i,ts,label\n0,1,2,0.0,0\n1,2,1,1,0\n"), 0, None),
        ("wikipedia", JODIE, 2, ["0", "1"]),
        ("reddit", JODIE, 2, ["0", "1"]),
        ("bitcoin_otc", gzip.compress(RATINGS), 1, None),
        ("bitcoin_alpha", gzip.compress(RATINGS), 1, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_preset_reads_the_layout_of_its_public_file(desk, site, name, content, numbers, labels):
    site.content, public_name = content, preset(name).url.split("/", 3)[-1]
    store = ingest(preset(name, url=f"{site.url}/{public_name}"), desk.folder / "store")
    assert [event[:2] for event in desk.events(store)] == [("1", "2"), ("2", "1")]
    assert (len(store.manifest.numbers), store.manifest.classes) == (numbers, labels)
    assert store.manifest.bipartite == bool(labels)


def test_a_path_overrides_the_url_and_may_have_another_layout(desk, site):
    data = preset("wikipedia", url=site.url, path=desk.write("u,i,ts,label\n0,0,0,0\n1,0,3,1\n"))
    assert ingest(data, desk.folder / "store").labels.tolist() == [0, 1]
    assert site.requests == 0


def test_a_preset_without_a_public_file_asks_for_one():
    with pytest.raises(DistgraphError, match=r"Set data\.path"):
        preset("ethereum")


def test_a_file_is_downloaded_once(desk, site):
    first, second = (desk.ingest(None, url=f"{site.url}/a.csv") for _ in range(2))
    assert first.manifest == second.manifest
    assert not first.manifest.synthetic
    assert site.requests == 1


@pytest.mark.parametrize(
    ("name", "mishap", "said"),
    [
        ("a.csv", {"missing_bytes": 9}, "did not arrive whole"),
        ("a.csv", {"status": 404}, "answered 404"),
        ("a.zip#a.csv", {}, "did not arrive whole"),
    ],
)
def test_a_failed_download_is_not_kept(desk, site, name, mishap, said):
    vars(site).update(mishap)
    with pytest.raises(DistgraphError, match=said):
        desk.ingest(None, url=f"{site.url}/{name}")
    assert not list((desk.folder / "cache").glob("*/*/*"))


def test_offline_a_cached_file_serves_and_another_names_the_remedy(desk, site):
    desk.ingest(None, url=f"{site.url}/a.csv")
    site.shutdown()
    site.server_close()
    assert desk.ingest(None, url=f"{site.url}/a.csv").manifest.data.events == 2
    with pytest.raises(DistgraphError, match=r"cannot be reached.*data\.path"):
        desk.ingest(None, url=f"{site.url}/b.csv")


@pytest.mark.parametrize("tells", ["tag", "size", "nothing"])
def test_a_path_on_the_web_is_known_by_its_content(desk, site, tells):
    site.tells, url = tells, f"{site.url}/today.csv"
    store = desk.ingest(url)
    assert desk.ingest(url, store.url) == store
    site.content = TEXT.replace(b"2", b"3")
    with pytest.raises(DistgraphError, match="has changed since it was ingested"):
        desk.ingest(url, store.url)
