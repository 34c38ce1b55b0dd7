"""Data-set runs through s3fs, against moto's S3 on this machine. A gate in front of it gives S3's own refusals."""

import subprocess
import sys
import threading
import uuid
from pathlib import Path

import fsspec
import planted
import pytest
from dataset_runs import run

from captum_cgs.storage import export_strips, load_explanations

pytest.importorskip("s3fs")
moto = pytest.importorskip("moto.moto_server.werkzeug_app")
werkzeug = pytest.importorskip("werkzeug")

EXPIRED, DENIED = ("ExpiredToken", 400, "The provided token has expired."), ("AccessDenied", 403, "Access Denied")


class Gate:
    """`refusal` takes a request, and gives None or an error's code, status and message."""

    def __init__(self):
        self.s3, self.refusal = moto.create_backend_app("s3"), lambda request: None

    def __call__(self, environ, respond):
        request = werkzeug.Request(environ)
        if (refusal := self.refusal(request)) is None:
            return self.s3(environ, respond)
        code, status, message = refusal
        request.get_data()
        body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        return werkzeug.Response(body, status, mimetype="application/xml")(environ, respond)


@pytest.fixture
def gate(monkeypatch, tmp_path):
    server = werkzeug.serving.make_server("127.0.0.1", 0, gate := Gate(), threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    environment = {
        **dict.fromkeys(["AWS_ENDPOINT_URL", "FSSPEC_S3_ENDPOINT_URL"], endpoint),
        **dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"], "testing"),
        **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], str(tmp_path / "absent")),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
    yield gate
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    server.shutdown()
    server.server_close()


@pytest.fixture
def bucket(gate):
    fsspec.filesystem("s3").mkdir(name := uuid.uuid4().hex)
    return name


def files(path):
    return sorted(Path(each).name for each in fsspec.filesystem("s3").ls(path, refresh=True))


SHARDS = [f"shard-000000{number}.parquet" for number in range(3)]


@pytest.mark.parametrize("refusal", [EXPIRED, DENIED], ids=["expired", "denied"])
def test_a_failure_to_read_is_the_stores_own_error(gate, bucket, refusal):
    stored = run(url := f"s3://{bucket}/masks")
    gate.refusal = lambda request: refusal if request.method == "GET" and "shard" in request.path else None
    for read in (lambda: stored[0], lambda: load_explanations(url), lambda: run(url)):
        with pytest.raises(PermissionError, match=refusal[2]):
            read()
    gate.refusal = lambda request: refusal
    with pytest.raises(PermissionError, match=refusal[2]):
        load_explanations(url)
    gate.refusal = lambda request: None
    assert [why.sample for why in stored] == list(range(7))


def test_damage_is_still_named(bucket):
    run(url := f"s3://{bucket}/masks")
    s3, shard = fsspec.filesystem("s3"), f"{url}/{SHARDS[1]}"
    s3.pipe_file(shard, s3.cat_file(shard)[:-100])
    with pytest.raises(ValueError, match=f"{shard} is damaged"):
        load_explanations(url)


def test_a_run_whose_token_expires_goes_on_with_a_new_one(gate, bucket):
    url, has_expired = f"s3://{bucket}/masks", threading.Event()

    def expiring(request):
        if SHARDS[1] in request.path:
            has_expired.set()
        return EXPIRED if has_expired.is_set() else None

    gate.refusal = expiring
    with pytest.raises(PermissionError, match="token has expired"):
        run(url)
    written = []
    gate.refusal = lambda request: written.append(Path(request.path).name) if request.method == "PUT" else None
    assert len(run(url)) == 7
    assert (written, files(url)) == (SHARDS[1:], SHARDS)


@pytest.mark.parametrize("may_delete", [True, False])
def test_rights_to_one_prefix_are_enough(gate, bucket, may_delete):
    existing = set()

    def policy(request):
        key = request.args.get("prefix") or request.path.removeprefix(f"/{bucket}/")
        if request.method == "PUT":
            existing.add(key)
        is_absent = request.method == "HEAD" and key not in existing  # S3 tells only those who may list the bucket
        is_allowed = key.startswith("team/masks/") and (may_delete or request.method != "DELETE")
        return None if is_allowed and not is_absent else DENIED

    gate.refusal, url = policy, f"s3://{bucket}/team/masks"
    for _ in range(2):
        stored = run(url)
    export_strips(stored, f"{url}/strips.csv")
    assert stored[6].inputs.equal(planted.series(7)[6])
    assert files(url)[0 if may_delete else 1 :] == [*SHARDS, "strips.csv"]


def test_a_mistyped_bucket_is_an_error_and_is_not_created(bucket):
    with pytest.raises(FileNotFoundError, match=f"s3://{bucket}x does not exist"):
        run(f"s3://{bucket}x/masks")
    assert f"{bucket}x" not in files("")


def test_forked_processes(bucket):
    script = Path(__file__).parents[2] / "two_processes.py"
    subprocess.run([sys.executable, script, "explain_forked", url := f"s3://{bucket}/masks"], check=True, timeout=180)
    assert [why.sample for why in load_explanations(url)] == [0, 1, 2, 3]
