import gzip
import io
import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import patch

import numpy as np
import orjson
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from opboard.analysis.columns import Columns
from opboard.client import Client
from opboard.models import MEASURES, STATUSES, Result, dumps
from opboard_server.database import Database
from opboard_server.http import MAX_BODY_BYTES, Body
from opboard_server.projects.catalog import catalog
from opboard_server.projects.store import get_project
from opboard_server.results import uploads
from opboard_server.results.chunks import pack, unpack
from tests.support.servers import peak_megabytes, result

WHOLE = result(
    "linalg.det",
    "bfloat16",
    "a/b <i>ü</i>",
    "fail",
    max_abs_error=1e-310,
    max_rel_error="inf",
    max_ulp_error="nan",
    budget_used=1.0000000000000002,
    times_ns=[10400, 0.5, 1e18],
    message="nul \x00, tab \t and 😀\n",
    input_digest="9F2c41d07ab3e655",
    output_digest="",
    accuracy="conditioned",
    reference="numpy",
    elements=2**63 - 1,
    compile_ns=1.5e9,
    evidence={"index": [3, 64], "actual": "nan", "nothing": None, "inputs": [{"shape": []}]},
)


def test_every_field_comes_back_as_sent(board):
    assert set(WHOLE) == set(Result.__annotations__)
    sent = [WHOLE, result(), result(case="empty", times_ns=[], message="", evidence={}, max_abs_error=0.0, elements=0)]
    id = board.run([*sent, result(case="nulls", message=None, times_ns=None, budget_used=None)])
    assert board.items(f"/runs/{id}/results") == [*sent, result(case="nulls")]


_FIELDS = st.fixed_dictionaries(
    {"status": st.sampled_from(STATUSES)},
    optional={
        **dict.fromkeys(MEASURES, st.floats(min_value=0) | st.just(float("nan"))),
        "times_ns": st.lists(st.floats(0, 1e18), max_size=4),
        "message": st.text(max_size=5),
        "elements": st.integers(0, 2**63 - 1),
        "input_digest": st.text(max_size=3),
    },
)


@given(st.dictionaries(st.integers(0, 2**31 - 1), _FIELDS, min_size=1, max_size=8), st.data())
def test_a_chunk_loses_nothing(results, data):
    ids, sent = np.array(list(results)), list(results.values())
    cut = data.draw(st.integers(0, len(sent)))
    columns = Columns.joined([Columns.of(sent[:cut]), Columns.of(sent[cut:])])
    order = np.array(data.draw(st.permutations(range(len(sent)))))
    chunk = pack(ids[order], columns.take(order), zstandard.ZstdCompressor())
    held, found = unpack(chunk, zstandard.ZstdDecompressor())
    assert held.tolist() == ids[order].tolist()
    assert orjson.loads(dumps(found.rows(order.argsort()))) == orjson.loads(dumps(sent))


_TRICKY = st.text('{}[],"\\ :é', max_size=12)
_EVIDENCE = st.recursive(
    _TRICKY, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_TRICKY, inner, max_size=3)
)


@given(st.lists(st.tuples(_TRICKY, _EVIDENCE), max_size=8), st.sampled_from([None, 1]), st.integers(1, 200))
def test_a_body_reads_the_same_wherever_it_is_cut(fields, indent, piece):
    sent = [result(case=str(n), message=text, evidence={"a": any}) for n, (text, any) in enumerate(fields)]
    body = Body(io.BytesIO(json.dumps({"results": sent}, indent=indent).encode()), False, MAX_BODY_BYTES)
    with patch.multiple(uploads, _PIECE_BYTES=piece, _BATCH_BYTES=3 * piece):
        whole = uploads.Batch.joined(list(uploads.read_batches(body)))
    assert whole.keys == [("add", "float32", one["case"]) for one in sent]
    assert whole.results.other("message") == [one["message"] for one in sent]
    assert orjson.loads(dumps(whole.results.other("evidence"))) == [one["evidence"] for one in sent]


def test_bodies_near_the_limit_are_stored_whole_in_little_memory(server):
    sent = [result(f"op{n % 700}", case=str(n), times_ns=[n] * 60) for n in range(70_000)]
    body = dumps({"results": [*sent, result("op0", case="0", status="fail")]})
    assert len(body) > 0.85 * MAX_BODY_BYTES

    def post(packed):
        id, content = server.run(finish=False), gzip.compress(body, 1) if packed else body
        return id, server.http.post(f"/runs/{id}/results", content=content, headers=GZIP if packed else {}).json()

    with ThreadPoolExecutor(3) as pool:
        ids, receipts = zip(*pool.map(post, (False, True, True)), strict=True)
    assert receipts == ({"stored": 70_000, "repeated": 1},) * 3
    assert not peak_megabytes(server.process) > 300
    server.finish(ids[1])
    assert server.items(f"/runs/{ids[1]}/results", op="op0") == sent[::700]


def test_the_first_result_stands_however_the_calls_overlap(board):
    rng = random.Random(7)
    board.run([result(f"op{n % 7}", case=str(n)) for n in range(300)])
    id = board.run(finish=False)
    expected = {}
    for call in range(40):
        batch = [
            result(
                f"op{n % 7}", case=str(n), status=rng.choice(STATUSES), message=f"{call}.{i}", times_ns=[n] * (n % 3)
            )
            for i, n in enumerate(rng.choices(range(600), k=rng.randrange(30)))
        ]
        before = len(expected)
        for one in batch:
            expected.setdefault(one["case"], one)
        stored = len(expected) - before
        assert board.post(id, batch) == {"stored": stored, "repeated": len(batch) - stored}

    def check():
        found = board.items(f"/runs/{id}/results", limit=97)
        assert len(found) == len(expected)
        assert {one["case"]: one for one in found} == expected
        assert +Counter(board.get(f"/runs/{id}")["counts"]) == Counter(one["status"] for one in expected.values())

    check()
    board.finish(id)
    check()


def test_results_with_large_evidence_come_back_from_several_calls(board):
    sent = [result(case=str(n), evidence={"values": f"{n} " * 80_000}) for n in range(24)]
    id = board.run(sent[::2], finish=False)
    board.post(id, sent[1::2])
    board.finish(id)
    assert board.items(f"/runs/{id}/results") == sent[::2] + sent[1::2]


def test_a_finished_run_takes_repeats_but_no_new_case(board):
    id = board.run([result()])
    assert board.post(id, [result(status="fail")]) == {"stored": 0, "repeated": 1}
    response = board.http.post(f"/runs/{id}/results", json={"results": [result(), result(case="late")]})
    assert (response.status_code, response.json()["detail"][:11]) == (409, "results[1]:")
    assert board.items(f"/runs/{id}/results") == [result()]
    # The refused case had been given an id, which another case now gets.
    later = [result(case="other"), result(case="late", status="fail")]
    assert board.items(f"/runs/{board.run(later)}/results") == later


def test_filters_combine_and_know_dtypes_by_any_name(board):
    every = [result(op, dtype, s, s) for op in ("add", "mul") for dtype in ("half", "FP32") for s in ("pass", "fail")]
    id = board.run(every)
    found = board.items(f"/runs/{id}/results", op="mul", dtype="torch.float16", status="fail")
    assert found == [result("mul", "float16", "fail", "fail")]
    assert len(board.items(f"/runs/{id}/results", op=["add", "mul"], case="pass", limit=1)) == 4
    assert board.items(f"/runs/{id}/results", op="absent") == []


def test_the_client_sends_a_large_run(board):
    sent = [result(f"op{n // 50}", case=str(n), max_ulp_error=n / 7) for n in range(12_000)]
    id = board.run(finish=False)
    with Client(board.url, board.token) as client:
        client.post_results(id, sent)
    board.finish(id)
    assert board.items(f"/runs/{id}/results", limit=50_000) == sent


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def batch(**fields):
    return dumps({"results": [result(), result(case="bad") | fields]})


MANY = dumps({"results": [result(case=str(n), message="x" * 1000) for n in range(5000)]})
GZIP = {"Content-Encoding": "gzip"}
BAD_BODIES = {
    "status": (batch(status="green"), {}, 422, "results[1].status"),
    "unknown field": (batch(max_error=1), {}, 422, "results[1].max_error"),
    "pass over budget": (batch(budget_used=2), {}, 422, "budget_used"),
    "nul in a name": (batch(op="a\x00"), {}, 422, "results[1].op"),
    "long message": (batch(message="x" * 16_001), {}, 422, "results[1].message"),
    "deep evidence": (batch(evidence=nested(40)), {}, 422, "results[1].evidence: nested"),
    "large evidence": (batch(evidence={"a": "x" * 300_000}), {}, 422, "results[1].evidence: larger"),
    "huge integer": (batch(evidence={"a": 7}).replace(b"7", b"9" * 30), {}, 422, "results[1].evidence"),
    "lone surrogate": (batch(message="X").replace(b"X", rb"\ud800"), {}, 422, "JSON"),
    "cut short": (batch()[:-5], {}, 422, "JSON"),
    "deep JSON": (b'{"results":' + b"[" * 100_000, {}, 422, "JSON"),
    "not gzip": (batch(), GZIP, 422, "gzip"),
    "gzip cut short": (gzip.compress(batch())[:-9], GZIP, 422, "gzip"),
    "large after gunzip": (gzip.compress(MANY.replace(b"x", b"x" * 7), 1), GZIP, 413, "after gunzip"),
    "large result": (
        gzip.compress(b'{"results":[{"times_ns":[' + b"0," * 6_000_000, 1),
        GZIP,
        413,
        "results[0]: larger",
    ),
    "late status": (MANY.replace(b'"4999","status":"pass"', b'"4999","status":"ok"'), {}, 422, "results[4999].status"),
    "late stray quote": (
        MANY.replace(b'"1000"', b'"1000""'),
        {},
        422,
        "Invalid JSON: expected `,` or `}` after results[",
    ),
    "late cut": (MANY[:-2], {}, 422, "Invalid JSON: EOF"),
    "other encoding": (batch(), {"Content-Encoding": "br"}, 415, "Content-Encoding"),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_call_names_its_fault_and_stores_nothing(board, name):
    body, headers, status, named = BAD_BODIES[name]
    id = board.run(finish=False)
    response = board.http.post(f"/runs/{id}/results", content=body, headers=headers)
    assert response.status_code == status
    assert named in response.json()["detail"]
    assert board.items(f"/runs/{id}/results") == []


@pytest.mark.parametrize("streamed", [False, True])
def test_a_body_past_the_limit_is_refused(board, streamed):
    body = b" " * (MAX_BODY_BYTES + 1)
    response = board.http.post(f"/runs/{board.run(finish=False)}/results", content=iter([body]) if streamed else body)
    assert (response.status_code, response.json()) == (413, {"detail": "the body is larger than 32 MiB"})


def test_history_is_in_commit_order_whatever_the_arrival(board):
    for commit in (3, 1, 4, 2):
        board.run([result(max_ulp_error=commit)], commit=commit, started_at="2026-02-02T00:00:00Z")
    board.run([result(max_ulp_error=1.5)], commit=2, started_at="2026-02-01T00:00:00Z")
    board.run([result(case="other")], commit=2)
    board.run([result(max_ulp_error=9)], commit=5, branch="topic")
    board.run([result(max_ulp_error=7)], commit=6, backend="eager:cuda")

    def errors(**params):
        case = {"project": board.project, "op": "add", "dtype": "fp32", "case": "plain"}
        return [point["max_ulp_error"] for point in board.items("/history", **case, **params)]

    assert errors() == errors(limit=1) == errors(limit=4) == [1, 1.5, 2, 3, 4, 7]
    assert errors(backend="eager:cuda") == [7]
    assert errors(branch="topic") == [9]
    assert errors(runs=2) == errors(runs=2, limit=1) == [3, 4, 7]


def test_history_passes_over_runs_that_lack_the_case(board):
    old = [result(case=str(n)) for n in range(200)]
    board.run(old)
    id = board.run([result(case="new")], finish=False)
    board.post(id, old[:3])
    board.finish(id)
    board.run(old[:1])
    last = board.run([*old, result(case="new"), result(case="newer")])
    points = board.items("/history", project=board.project, op="add", dtype="float32", case="new", limit=1)
    assert [point["run"] for point in points] == [id, last]


def test_a_catalog_in_use_does_not_change_under_its_reader(board):
    board.run([result("add")])
    with closing(Database(board.database_url)) as database:
        with database.read() as connection:
            project_id = get_project(connection, board.project).id
            held = catalog(connection, project_id)
        board.run([result("mul")])
        with database.read() as connection:
            assert len(catalog(connection, project_id).cells) == 2
    assert (held.cells, held.cell_of.tolist()) == ([("add", "float32")], [0])
