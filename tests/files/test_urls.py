"""Files, folders and saved states at a URL, on real S3 and web servers."""

import errno
import gc
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
import traceback
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import s3fs
from click.testing import CliRunner

import streamf1
from streamf1 import ConfusionAccumulator, evaluate, score_files
from streamf1._cli.commands import cli
from streamf1._urls import Url
from tests.servers import SECRET

pytestmark = pytest.mark.slow

ROWS = "y_true,y_pred\na,a\na,b\nb,b\n"
STATE = ConfusionAccumulator().update(list("aab"), list("abb"))
SECRETS = ("alice", "hunter2", "s1gn4ture")


@pytest.fixture
def s3(bucket):
    return bucket.fresh()


@pytest.fixture
def web(plain_website):
    return plain_website.fresh()


@pytest.fixture(params=["bucket", "website", "plain_website"])
def served(request):
    return request.getfixturevalue(request.param).fresh()


def put(served, name, content=ROWS):
    (path := served.folder / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return f"{served.url}/{name}"


def signed(url):
    return f"{url.replace('://', '://alice:hunter2@')}?X-Signature=s1gn4ture"


def run(*arguments, status=0):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_folders_globs_and_partitions(served):
    for name in ("day=1/a b.csv", "day=2/é.csv", "day=2/.hidden.csv", "_logs/a.csv", "_SUCCESS"):
        put(served, name)
    for pattern in ("", "*/*.csv", "day=*/", "**/*.csv") if served.url.startswith("s3") else ("",):
        found = score_files(f"{served.url}/{pattern}", group_by="day")
        assert {day: found[day] for day in found} == {1: STATE, 2: STATE}, pattern
    put(served, "day=3/a.csv")  # No listing is kept.
    assert score_files(f"{served.url}/").n_samples == 9
    put(served, "a.csv"), put(served, "b.csv")
    assert score_files(f"{served.url}/*.csv").n_samples == 6


def test_an_empty_shard_and_a_glob_of_everything(served):
    put(served, "a.csv"), put(served, "b.csv", "")
    assert score_files(f"{served.url}/") == score_files(f"{served.url}/*") == STATE


def test_a_web_server_need_not_say_the_size(website, monkeypatch):
    web = website.fresh()
    monkeypatch.setattr(Url, "size", None)
    pq.write_table(pyarrow.csv.read_csv(pa.py_buffer(ROWS.encode())), web.folder / "a.parquet")
    assert score_files(put(web, "a.csv")) == score_files(f"{web.url}/a.parquet") == STATE


def test_a_folder_is_no_damaged_state(s3):
    STATE.save(f"{s3.url}/states/a.f1")
    assert "states/: Is a folder" in run("report", f"{s3.url}/states/", status=2).stderr


def test_a_name_that_looks_like_a_glob_is_itself(s3):
    put(s3, "run1.csv", "y_true,y_pred\nz,z\n")
    assert score_files(put(s3, "run[1].csv")) == STATE


def test_a_table_that_keeps_deleted_rows_is_refused(s3):
    put(s3, "a.csv"), put(s3, "_delta_log/0.json")
    with pytest.raises(ValueError, match="a Delta table"):
        score_files(s3.url)


def test_compressed_text_arrays_and_a_join(served, caplog):
    with pa.output_stream(served.folder / "a.csv.gz") as file:
        file.write(ROWS.encode())
    assert score_files(f"{served.url}/a.csv.gz") == STATE
    assert [record for record in caplog.records if record.levelno >= logging.WARNING] == []
    np.save(served.folder / "true.npy", list("aab"))
    assert score_files(true_file=f"{served.url}/true.npy", pred_file=put(served, "pred.txt", "a\nb\nb\n")) == STATE
    true, pred = put(served, "t.csv", "id,label\n1,a\n2,a\n3,b\n"), put(served, "p.csv", "id,pred\n3,b\n2,b\n1,a\n")
    assert score_files(true_file=true, pred_file=pred, id="id") == STATE


@pytest.fixture
def few_retries(monkeypatch):
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 2)


@pytest.fixture(scope="module")
def wide():
    """Some megabytes, of which the labels are a small part."""
    rng = np.random.default_rng(0)
    true, pred = rng.integers(0, 3, (2, 100_000))
    return pa.table({"y_true": true, "y_pred": pred, **dict(zip("abcd", rng.random((4, 100_000)), strict=True))})


@pytest.mark.parametrize("server", ["bucket", "website"])
def test_parquet_fetches_only_the_needed_columns(server, wide, request):
    served = request.getfixturevalue(server).fresh()
    pq.write_table(wide, path := served.folder / "a.parquet", row_group_size=30_000)
    assert evaluate(f"{served.url}/a.parquet").accumulator == score_files(wide)
    assert served.relay.passed < path.stat().st_size / 10


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_dropped_connection_is_no_score(served, name, wide, few_retries):
    (pyarrow.csv.write_csv if name == "a.csv" else pq.write_table)(wide, served.folder / name)
    url = f"{served.url}/{name}"
    assert score_files(url).n_samples == len(wide)
    served.relay.reset(budget=0.9 * min(served.relay.passed, (served.folder / name).stat().st_size))
    with pytest.raises(ConnectionError, match=f"The transfer failed.*{name}"):
        score_files(url)


@pytest.mark.parametrize("server", ["bucket", "website"])
def test_a_dropped_connection_in_a_query_is_no_score(server, wide, request, few_retries):
    served = request.getfixturevalue(server).fresh()
    pyarrow.csv.write_csv(wide, path := served.folder / "a.csv")
    query = f"FROM '{served.url}/a.csv'"
    assert score_files(sql=query).n_samples == len(wide)
    # DuckDB reads the start twice, and how much a server sends ahead varies. So a late drop may come after the end.
    late, size = served.relay.passed, path.stat().st_size
    served.relay.reset(budget=late - size / 10)
    with suppress(ValueError):
        assert score_files(sql=query).n_samples == len(wide)
    served.relay.reset(budget=0.9 * size)
    with pytest.raises(ValueError, match="the query: reading it failed"):
        score_files(sql=query)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_query_of_a_server_that_sends_only_whole_files(name, web, wide):
    (pyarrow.csv.write_csv if name == "a.csv" else pq.write_table)(wide, web.folder / name)
    assert score_files(sql=f"FROM '{signed(f'{web.url}/{name}')}'") == score_files(wide)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_query_is_right_when_threads_switch_between_a_seek_and_its_read(name, s3, wide, monkeypatch):
    def slow_seek(*arguments, seek=s3fs.S3File.seek):
        position = seek(*arguments)
        time.sleep(0.01)
        return position

    monkeypatch.setattr(s3fs.S3File, "seek", slow_seek)
    pyarrow.csv.write_csv(wide, s3.folder / "a.csv")
    pq.write_table(wide, s3.folder / "a.parquet", row_group_size=10_000)
    assert score_files(sql=f"FROM '{s3.url}/{name}'") == score_files(wide)


def test_a_downloaded_copy_is_removed(web, wide, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pq.write_table(wide, web.folder / "a.parquet")
    copies = []
    score_files(f"{web.url}/a.parquet", progress=lambda *_: copies.extend(tmp_path.iterdir()))
    gc.collect()
    assert copies
    assert not list(tmp_path.iterdir())


def test_a_missing_object(served):
    put(served, "a.csv")
    for name in ("b.csv", "b.parquet", "*.parquet", "none/"):
        with pytest.raises(FileNotFoundError, match="No such file or folder") as caught:
            score_files([f"{served.url}/a.csv", f"{served.url}/{name}"])
        assert caught.value.filename == f"{served.url}/{name}"
    with pytest.raises(FileNotFoundError, match=r"b\.f1"):
        streamf1.load(f"{served.url}/b.f1")
    assert "b.csv: No such file" in run("score", f"{served.url}/b.csv", status=2).stderr


def test_a_refused_key(s3):
    url = put(s3, "a.csv")
    program = f"""
import pytest, streamf1
for call in (streamf1.score_files, streamf1.load, streamf1.ConfusionAccumulator().save):
    with pytest.raises(PermissionError, match="Access was refused .* Check the keys: '{url}'") as caught:
        call("{url}")
    assert "{SECRET}" not in str(caught.value)
with pytest.raises(ValueError, match="the query: reading it failed"):
    streamf1.score_files(sql="FROM '{url}'")
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"AWS_SECRET_ACCESS_KEY": f"{SECRET}2"}, check=True
    )
    assert (s3.folder / "a.csv").read_text() == ROWS


def test_save_and_load(s3, web, tmp_path):
    for folder in (s3.url, "memory://states", tmp_path.as_uri()):
        ConfusionAccumulator().save(url := f"{folder}/a.f1")
        STATE.save(url)
        assert streamf1.load(url) == STATE
    assert [path.name for path in (*s3.folder.iterdir(), *tmp_path.iterdir())] == ["a.f1", "a.f1"]
    STATE.save(web.folder / "a.f1")
    assert streamf1.load(f"{web.url}/a.f1") == STATE
    with pytest.raises(OSError, match=r"a\.f1") as caught:  # That server takes no uploads.
        STATE.save(f"{web.url}/a.f1")
    assert caught.value.errno == errno.EIO


def test_a_failed_save_leaves_the_old_object_whole(s3, few_retries):
    STATE.save(url := f"{s3.url}/a.f1")
    large = ConfusionAccumulator().update(*np.random.default_rng(0).integers(0, 2000, (2, 200_000)))
    s3.relay.reset(budget=len(large.to_bytes()) // 2)
    with pytest.raises(ConnectionError, match=r"The transfer failed.*a\.f1"):
        large.save(url)
    s3.relay.reset()
    assert streamf1.load(url) == STATE


def test_the_commands_read_and_write_a_bucket(s3):
    for day in "12":
        run("score", put(s3, f"{day}.csv"), "--save", f"{s3.url}/states/{day}.f1", "--output", f"{s3.url}/a.json")
    assert json.loads((s3.folder / "a.json").read_text())["n_samples"] == 3
    run("merge", f"{s3.url}/states/*.f1", "--output", f"{s3.url}/all.f1")
    assert streamf1.load(f"{s3.url}/all.f1") == STATE + STATE
    names = put(s3, "names.json", '{"a": "apple"}')
    assert "apple" in run("report", f"{s3.url}/states/*.f1", "--names", names, "--output", f"{s3.url}/a.html").stdout
    assert "apple" in (s3.folder / "a.html").read_text()
    assert "would replace" in run("score", f"{s3.url}/1.csv", "--save", f"{s3.url}/2.csv", status=2).stderr
    assert (s3.folder / "2.csv").read_text() == ROWS


def test_no_secret_reaches_a_report_or_a_state(web, tmp_path):
    old, new = signed(put(web, "old.csv")), signed(put(web, "new.csv", ROWS.replace("a,b", "a,a")))
    said = run("score", old, old, "--save", tmp_path / "a.f1", "--output", tmp_path / "a.html").output
    said += run("compare", old, new, "--output", tmp_path / "b.json").output
    assert f"{web.url}/old.csv is given more than once" in said
    assert f"{web.url}/new.csv" in (tmp_path / "b.json").read_text()
    said += "".join(path.read_text("latin-1") for path in tmp_path.iterdir())
    assert [secret for secret in SECRETS if secret in said] == []


CALLS = {
    "score": evaluate,
    "a join": lambda url: evaluate(true_file=url, pred_file=url.replace("?", "?other&"), id="id"),
    "compare": lambda url: streamf1.compare(url, url.replace("?", "?other&"), true="none"),
    "names": lambda url: evaluate(pa.table({"y_true": [1], "y_pred": [1]}), names=url),
    "a query": lambda url: evaluate(sql=f"FROM '{url}'"),
    "a bad query": lambda url: evaluate(sql=f"FROM t t '{url}'"),
    "load": streamf1.load,
    "save": STATE.save,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_no_secret_reaches_a_message(call, web, caplog):
    caplog.set_level(logging.DEBUG, "streamf1")
    damaged = [put(web, f"damaged.{suffix}", '{"y_true,y_pred\na\n') for suffix in ("csv", "parquet", "xlsx", "zip")]
    for url in (*damaged, f"{web.url}/missing.csv", put(web, "refused.csv"), "http://127.0.0.1:9/closed.csv"):
        with pytest.raises((ValueError, OSError)) as caught:
            call(signed(url))
        said = "".join(traceback.format_exception(caught.value)) + caplog.text
        assert [secret for secret in SECRETS if secret in said] == [], said
